"""Credentials and access rules."""

from wakeline.auth.credentials import EXPIRED, SET_A_SECRET, Verifier, issue_credential
from wakeline.auth.identity import Identity, claim_of
from wakeline.auth.rules import Access, Rules, variables_in

__all__ = [
    "EXPIRED",
    "SET_A_SECRET",
    "Access",
    "Identity",
    "Rules",
    "Verifier",
    "claim_of",
    "issue_credential",
    "variables_in",
]
