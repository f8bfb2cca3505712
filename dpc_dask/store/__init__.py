"""Where stages keep their records, and where results are written."""
