import re

import pytest

from tests.support.docs import ROOT
from wakeline import Limits, Settings, SetupError


@pytest.fixture
def read(monkeypatch):
    def from_variables(**variables):
        for name, value in {"DATABASE_URL": "postgres://ann:hunter2@localhost/shop", **variables}.items():
            monkeypatch.setenv(f"WAKELINE_{name}", value)
        return Settings.from_environment()

    return from_variables


def test_settings_and_limits_come_from_the_environment(read):
    settings = read(
        POOL_SIZE="3", MAX_WAIT_SECONDS="1.5", CORS_ORIGINS="https://a.example, http://localhost:5173"
    )

    assert (settings.pool_size, settings.limits) == (3, Limits(max_wait_seconds=1.5))
    assert settings.cors_origins == ("https://a.example", "http://localhost:5173")
    assert "hunter2" not in repr(settings)


def test_switches_pairs_and_a_leeway_of_nothing_are_read(read):
    settings = read(JWT_SPLIT_ROLES="False", JWT_REQUIRE="a=b, c=d=e", JWT_LEEWAY_SECONDS="0")

    assert (settings.jwt_split_roles, settings.jwt_leeway_seconds) == (False, 0)
    assert settings.jwt_require == ("a=b", "c=d=e")


@pytest.mark.parametrize(
    ("variables", "told"),
    [
        ({"DATABASE_URL": ""}, "Set WAKELINE_DATABASE_URL"),
        ({"POOL_SIZE": "many"}, "WAKELINE_POOL_SIZE is 'many'. Write a whole number above 0"),
        ({"HEARTBEAT_SECONDS": "0"}, "WAKELINE_HEARTBEAT_SECONDS .* above 0"),
        ({"MAX_WAIT_SECONDS": "nan"}, "above 0"),
        ({"JWT_LEEWAY_SECONDS": "-1"}, "number of 0 or more"),
        ({"JWT_SPLIT_ROLES": "never"}, "Write true or false"),
        ({"JWT_REQUIRE": "token_type"}, "Write pairs such as"),
        ({"CORS_ORIGINS": "app.example.com"}, "Write origins such as"),
        ({"JWKS_URL": "https://idp.example/keys"}, "needs WAKELINE_JWT_ISSUER and WAKELINE_JWT_AUDIENCE"),
    ],
)
def test_a_bad_setting_is_named_with_its_remedy(read, variables, told):
    with pytest.raises(SetupError, match=told):
        read(**variables)


def test_every_setting_is_documented():
    documented = set(
        re.findall(r"^\| `WAKELINE_(\w+)`", (ROOT / "docs/reference/settings.md").read_text(), re.MULTILINE)
    )
    fields = {*Settings.__struct_fields__, *Limits.__struct_fields__} - {"limits"}

    assert documented - {"BEARER", "POSTGRES_BIN"} == {name.upper() for name in fields}
