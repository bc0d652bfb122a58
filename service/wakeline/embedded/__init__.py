"""A private Postgres in a folder, for the demo, for tests and for `embedded:DIR`."""

from wakeline.embedded.binaries import find_binaries
from wakeline.embedded.cluster import Cluster
from wakeline.embedded.sharing import embedded_postgres

__all__ = ["Cluster", "embedded_postgres", "find_binaries"]
