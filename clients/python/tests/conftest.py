"""These tests need a running Sandloft, in SANDLOFT_URL and SANDLOFT_API_KEY. test/e2e/python.test.ts gives them one."""

import secrets

import pytest

from sandloft import Sandloft


@pytest.fixture(scope="session")
def client():
    """A tenant's, so that whatever a test leaves goes with it."""
    with Sandloft() as operator:
        tenant = operator.create_tenant(f"py-{secrets.token_hex(4)}").id
        yield operator.for_tenant(tenant)
        operator.delete_tenant(tenant)


@pytest.fixture(scope="session")
def box(client):
    with client.create(labels={"kept_as_is": "yes"}, env={"my_Var": "é"}) as sandbox:
        yield sandbox
