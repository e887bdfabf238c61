import asyncio
import copy
import dataclasses
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, Literal, Self, Unpack

import httpx

from .. import models as m
from .. import options as o
from .._names import convert, decode
from .._recipe import Recipe
from .._wire import Connection, SandloftError
from .api import AsyncDeploymentApi, AsyncSandboxApi
from .sandbox import AsyncOwnedSandbox, AsyncSandbox
from .transport import AsyncContent, AsyncPreviewTransport, parts_of

Kind = Literal["sandbox", "template", "volume"]
IMPORTED = {"sandbox": m.ImportReply, "template": m.TemplateInfo, "volume": m.VolumeInfo}


async def paged(load: Callable[..., Awaitable[Any]], field: str, *given: str, **options: Any) -> AsyncIterator[Any]:
    while True:
        page = await load(*given, **options)
        for item in getattr(page, field):
            yield item
        if page.cursor is None:
            return
        options["cursor"] = page.cursor


class AsyncSandloft:
    """A deployment. `api` has templates, volumes, the pool and the rest of `/v1`, by their names in /docs.

    What is not given is read from SANDLOFT_URL, SANDLOFT_API_KEY and SANDLOFT_TENANT. `api_key` can be a sandbox's token.
    `http` is for a proxy or headers of your own. Give it no read timeout, since hanging up kills a command.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        tenant: str | None = None,
        retries: int = 3,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        self._connection = Connection.of(url, api_key, tenant, retries)
        self._owns_http = http is None
        self._http = http or httpx.AsyncClient(
            timeout=httpx.Timeout(None, connect=30), limits=httpx.Limits(max_connections=None, keepalive_expiry=2)
        )
        self.api = AsyncDeploymentApi(self._http, self._connection)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Closes its connections. Its sandboxes stay."""
        if self._owns_http:
            await self._http.aclose()

    def for_tenant(self, tenant: str | None) -> Self:
        """With the operator's key: a client that acts for a tenant, in its namespace and on its bill."""
        other = copy.copy(self)
        other._connection, other._owns_http = dataclasses.replace(self._connection, tenant=tenant), False
        other.api = AsyncDeploymentApi(self._http, other._connection)
        return other

    async def create(
        self, *, idempotency_key: str | None = None, **options: Unpack[o.CreateOptions]
    ) -> AsyncOwnedSandbox:
        """Creates and starts a sandbox. However often the request has to be sent, it makes one."""
        headers = {"idempotency-key": idempotency_key or secrets.token_hex(16)}
        info = decode(m.SandboxInfo, await self.api._call("create", options, None, headers))
        return AsyncOwnedSandbox(self._http, self._connection, info.id)

    def sandbox(self, id: str) -> AsyncSandbox:
        """A handle on one that exists. It sends nothing yet."""
        return AsyncSandbox(self._http, self._connection, id)

    def list(
        self, *, labels: Mapping[str, str] | None = None, **options: Unpack[o.ListSandboxesOptions]
    ) -> AsyncIterator[m.SandboxSummary]:
        """All that match, newest first. Wakes none."""
        options["label"] = [*(options.get("label") or []), *(f"{key}={value}" for key, value in (labels or {}).items())]
        return paged(self.api.list_sandboxes, "sandboxes", **options)

    def audit(self, **options: Unpack[o.AuditOptions]) -> AsyncIterator[m.AuditEntry]:
        """Newest first."""
        return paged(self.api.audit, "entries", **options)

    def list_tenants(self) -> AsyncIterator[m.TenantInfo]:
        return paged(self.api.list_tenants, "tenants")

    def list_keys(self, tenant: str) -> AsyncIterator[m.KeyInfo]:
        return paged(self.api.list_keys, "keys", tenant)

    async def build_template(
        self, name: str, recipe: Recipe, *, rebuild: bool | None = None, on_log: Callable[[str], object] | None = None
    ) -> m.TemplateInfo:
        """Builds the next version, unless the recipe is unchanged, and waits for it. A failure raises, with its step."""
        options: o.CreateTemplateOptions = {**recipe.options, "rebuild": rebuild or recipe.options.get("rebuild")}
        template = await self.api.create_template(name, **options)
        while template.status == "building":
            try:
                async for event in self.api.template_logs_events(name):
                    if event.type == "end":
                        template = event.template
                    elif on_log:
                        on_log(event.data)
            except SandloftError as error:
                # A build outlasts a deploy, and the stream of its log does not.
                if error.code != "OPERATION_INTERRUPTED":
                    raise
                await asyncio.sleep(1)
        if template.status != "ready":
            raise SandloftError(
                "TEMPLATE_UNUSABLE", f"Version {template.version} of template '{name}' was not built. {template.error}"
            )
        return template

    def export(self, kind: Kind, name: str) -> AsyncGenerator[bytes, None]:
        """One file of any size, in pieces and without secrets. It raises unless that is whole."""
        if kind == "sandbox":
            return self.sandbox(name).api.export()
        return {"template": self.api.export_template, "volume": self.api.export_volume}[kind](name)

    async def import_(
        self, kind: Kind, name: str, file: AsyncContent, *, image: str | None = None, storage_quota: int | None = None
    ) -> m.ImportReply | m.TemplateInfo | m.VolumeInfo:
        """Makes a sandbox, a template or a volume from an export. A large one goes in parts."""
        api, model = AsyncSandboxApi(self._http, self._connection, name), IMPORTED[kind]
        operation, named = ("import", None) if kind == "sandbox" else (f"import{kind.title()}", name)
        fields = {"name": named, "image": image, "storage_quota": storage_quota, "upload": secrets.token_hex(8)}
        async for part, offset, more in parts_of(file):
            made: m.ImportReply = convert(
                model, await api._call(operation, {**fields, "offset": offset, "more": more}, part)
            )
        return made

    @staticmethod
    def previews(**options: Any) -> httpx.AsyncClient:
        """An httpx client for preview URLs. A local one is under `localhost`, which browsers resolve and Python may not.

        It sends no key: for a private preview, pass a token as the header `Authorization`.
        """
        mounts = {"all://*.localhost": AsyncPreviewTransport(), **options.get("mounts", {})}
        return httpx.AsyncClient(**{"timeout": 120, **options, "mounts": mounts})

    async def usage(self, **options: Unpack[o.FleetUsageOptions]) -> m.FleetUsage:
        return await self.api.fleet_usage(**options)

    async def get_destroyed(self, id: str) -> m.Destroyed:
        """The last events and the cost of a sandbox that is gone."""
        return await self.api.get_destroyed(id)

    async def create_tenant(self, id: str, **limits: Unpack[o.CreateTenantOptions]) -> m.TenantInfo:
        return await self.api.create_tenant(id, **limits)

    async def get_tenant(self, id: str) -> m.TenantInfo:
        return await self.api.get_tenant(id)

    async def update_tenant(self, id: str, **limits: Unpack[o.UpdateTenantOptions]) -> m.TenantInfo:
        return await self.api.update_tenant(id, **limits)

    async def delete_tenant(self, id: str) -> None:
        """With all that it has. That goes on after this has returned."""
        await self.api.delete_tenant(id)

    async def create_key(self, tenant: str, **options: Unpack[o.CreateKeyOptions]) -> m.NewKey:
        """Its `key` cannot be read again."""
        return await self.api.create_key(tenant, **options)

    async def revoke_key(self, tenant: str, key_id: str) -> None:
        await self.api.revoke_key(tenant, key_id)
