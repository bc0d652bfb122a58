"""The endpoints: for each kind of route, a class that parses its requests and frames its replies."""
