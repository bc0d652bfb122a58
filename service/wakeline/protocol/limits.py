"""Every bound on what a caller may ask of the service."""

from msgspec import Struct


class Limits(Struct, frozen=True, kw_only=True):
    """Each field is also the setting `WAKELINE_<FIELD>`."""

    max_criteria_bytes: int = 16 * 1024
    max_criteria_depth: int = 32
    max_body_bytes: int = 8 * 1024 * 1024
    max_input_depth: int = 64
    max_input_values: int = 500_000
    max_yaml_values: int = 50_000
    max_upload_bytes: int = 64 * 1024 * 1024
    max_compose_parts: int = 10_000
    max_compose_bytes: int = 16 * 1024 * 1024
    max_top: int = 1000
    max_groups: int = 10_000
    max_related_rows: int = 10_000
    max_wait_seconds: float = 60
    max_query_seconds: float = 30
    max_open_streams: int = 10_000
    max_body_idle_seconds: float = 60
    max_stateful_seconds: float = 30
    max_fetch_idle_seconds: float = 30
    heartbeat_seconds: float = 15
    idempotency_days: int = 30
