from dpc_dask.cli import console

if __name__ == "__main__":  # worker processes import this module again
    console()
