"""One module for each library, whose `prepare` sets a model up to run at its best."""
