"""The example shop of `wakeline demo`. It uses only what `wakeline` exports. Start at wakeline.yaml."""
