import asyncio
import secrets

import pytest

from sandloft import AsyncSandloft


async def count(box, line):
    return int((await box.exec(["pgrep", "-cxf", line])).stdout)


def test_calls_run_side_by_side_and_cancelling_one_kills_its_command():
    async def pieces():
        for _ in range(17):
            yield bytes(1 << 20)

    async def main():
        async with AsyncSandloft() as client, await client.create() as box:
            waiting = "touch {0}; until [ -e {1} ]; do sleep 0.05; done"
            results = await asyncio.gather(box.exec(waiting.format("a", "b")), box.exec(waiting.format("b", "a")))
            assert [each.success for each in results] == [True, True]
            assert (await box.write_file("zeros", pieces())).size == len(await box.read_file("zeros")) == 17 << 20
            assert [each.type async for each in box.stream("echo a")] == ["start", "stdout", "exit"]

            long = asyncio.create_task(box.exec("sleep 732"))
            async with asyncio.timeout(30):
                while await count(box, "sleep 732") == 0:
                    pass
                long.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await long
                while await count(box, "sleep 732") == 1:
                    pass
        return box.id

    async def is_listed(id):
        async with AsyncSandloft() as client:
            return [each.id async for each in client.list(search=id)]

    assert asyncio.run(is_listed(asyncio.run(main()))) == []


def test_tenants_and_their_keys():
    async def main():
        async with AsyncSandloft() as operator:
            tenant = await operator.create_tenant(f"py-{secrets.token_hex(4)}", max_running=1)
            made = await operator.create_key(tenant.id, scopes=["read"])
            async with AsyncSandloft(api_key=made.key) as own:
                assert (await own.get_tenant(tenant.id)).max_running == 1
            assert (await operator.update_tenant(tenant.id, max_running=None)).max_running is None
            assert [each.id async for each in operator.list_keys(tenant.id)] == [made.id]
            await operator.delete_tenant(tenant.id)

    asyncio.run(main())
