"""From a config to a published result: plan the blocks, run the stages, write and publish."""
