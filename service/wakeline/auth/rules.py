"""Who may call a route."""

from collections.abc import Iterator, Mapping

from msgspec import Struct, field

from wakeline.auth.identity import Identity, has_claim


class Rules(Struct, frozen=True, kw_only=True):
    """Access rules, all of which must hold."""

    anonymous: bool | None = None
    anyone: bool = field(default=False, name="auth:anyone")
    role: str | list[str] | None = field(default=None, name="auth:role")
    id: str | None = field(default=None, name="auth:id")
    claim: dict[str, str] | None = field(default=None, name="auth:claim")
    any_of: "list[Rules] | None" = field(default=None, name="auth:any")


class Access:
    """The rules of a method and of the nodes that it is nested in. With none, nobody is admitted."""

    def __init__(self, *levels: Rules) -> None:
        self._levels = [rules for rules in levels if _asks_identity(rules) or rules.anonymous or rules.any_of]
        self.closed = not self._levels
        self.anonymous = self.admits(None, {})

    @property
    def rules(self) -> list[Rules]:
        """Without the paths and methods that they stand on, so that two manifests can be compared."""
        names = Rules.__struct_fields__
        return [Rules(**{name: getattr(level, name) for name in names}) for level in self._levels]

    def admits(self, identity: Identity | None, variables: Mapping[str, str]) -> bool:
        return not self.closed and all(_hold(rules, identity, variables) for rules in self._levels)


def variables_in(rules: Rules) -> Iterator[tuple[str, str]]:
    """Each path variable that the rules read, with the key that names it."""
    if rules.id is not None:
        yield "auth:id", rules.id
    for variable in (rules.claim or {}).values():
        yield "auth:claim", variable
    for alternative in rules.any_of or ():
        yield from variables_in(alternative)


def _asks_identity(rules: Rules) -> bool:
    return rules.anyone or rules.role is not None or rules.id is not None or rules.claim is not None


def _hold(rules: Rules, identity: Identity | None, variables: Mapping[str, str]) -> bool:
    if rules.any_of is not None and not any(_hold(each, identity, variables) for each in rules.any_of):
        return False
    if not _asks_identity(rules):
        return rules.anonymous or rules.any_of is not None
    if identity is None:
        return False
    if rules.role is not None:
        roles = (rules.role,) if isinstance(rules.role, str) else rules.role
        if not any(map(identity.has_role, roles)):
            return False
    if rules.id is not None and variables[rules.id] != identity.sub:
        return False
    return rules.claim is None or all(
        has_claim(identity, name, variables[variable]) for name, variable in rules.claim.items()
    )
