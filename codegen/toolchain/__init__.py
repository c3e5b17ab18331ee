"""The last stage: from generated C to something that runs, by way of the user's compiler."""
