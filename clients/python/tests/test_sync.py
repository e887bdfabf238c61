import hashlib
import io
import os
import pickle
import tarfile
import time
from datetime import UTC, datetime, timedelta

import pytest

from sandloft import Recipe, Sandloft, SandloftError, models


def until(condition):
    give_up_at = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < give_up_at
        time.sleep(0.1)


def test_commands(box):
    failed = box.exec("echo $my_Var; echo no >&2; exit 3", cwd=None)
    assert (failed.success, failed.exit_code, failed.stdout, failed.stderr) == (False, 3, "é\n", "no\n")
    assert box.exec(["echo", "$HOME a"]).stdout == "$HOME a\n"
    assert box.exec("cat", input=b"\xff\0").stdout_bytes == b"\xff\0"
    assert box.exec("cat; echo ${#LONG}", input=b"in ", env={"LONG": "é" * 20_000}).stdout == "in 20000\n"
    assert box.exec("sleep 9", timeout_ms=100).timed_out


def test_streams_are_exact_and_leaving_one_kills_its_command(box):
    events = list(box.stream(["printf", "a\u2028b\x85"]))
    assert [each.type for each in events] == ["start", "stdout", "exit"]
    assert events[1].data == "a\u2028b\x85"
    for event in box.stream("echo began; sleep 731"):
        if event.type == "stdout":
            break
    until(lambda: box.exec(["pgrep", "-cxf", "sleep 731"]).stdout == "0\n")


def test_settings_keep_the_users_keys_and_can_be_sent_back(client, box):
    policy = {
        "allow": [{"host": "a.test", "methods": ["GET"]}],
        "secrets": {"my_Key": {"value": "12345678", "hosts": ["a.test"]}},
    }
    expiry = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    with client.create(network=policy, budget_usd=5, expires_at=expiry) as other:
        info = other.update(network=other.info().network, budget_usd=None, sleep_after=None)
        assert (info.budget_usd, info.sleep_after, list(info.network.secrets)) == (None, "10m", ["my_Key"])
        assert (info.network.allow[0].methods, info.destroy_at) == (["GET"], expiry)
        assert [each.id for each in client.list(limit=1)] == [other.id, box.id]
    assert [each.id for each in client.list(labels={"kept_as_is": "yes"})] == [box.id]
    assert client.get_destroyed(other.id).events[-1].type == "destroyed"


def test_errors_name_their_cause(client, box):
    with pytest.raises(SandloftError, match="absent") as caught:
        box.read_text("absent")
    copied = pickle.loads(pickle.dumps(caught.value))
    assert (copied.code, copied.request_id[:4]) == ("FILE_NOT_FOUND", "req_")
    for call, message in [
        (lambda: box.exec("true", time_out=1), "is not an option"),
        (lambda: client.sandbox("..").info(), "no name"),
        (lambda: box.read_file("x" * 70_000), "too long"),
        (lambda: Sandloft(api_key="ä"), "no usable API key"),
        (lambda: Sandloft(api_key="wrong").usage(), "API key is wrong"),
    ]:
        with pytest.raises(SandloftError, match=message):
            call()


def test_files_of_any_size_and_name(box):
    data, progress = os.urandom(35 << 20), []
    assert box.write_file("big/a b+é%.bin", io.BytesIO(data), on_progress=progress.append).size == len(data)
    assert progress == [16 << 20, 32 << 20, 35 << 20]
    assert hashlib.md5(box.read_file("big/a b+é%.bin")).digest() == hashlib.md5(data).digest()
    box.delete_file("big", recursive=True)

    changes = box.watch(".")
    assert next(changes).type == "watching"
    box.write_file("d/text", iter([b"\xef\xbb\xbfone\r\n", "two"]), mode="755")
    box.write_file("d/empty", "")
    assert next(changes).path == "/workspace/d"
    changes.close()
    archive = b"".join(box.read_archive("d"))
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert sorted(tar.getnames()) == [".", "./empty", "./text"]
    box.write_archive("copy", archive)
    assert [(each.name, each.mode) for each in box.list_files("copy")] == [("empty", 0o644), ("text", 0o755)]
    assert (box.read_text("copy/text"), box.search("two", path="copy").matches[0].line) == ("\ufeffone\r\ntwo", 2)


def test_history(client):
    with client.create() as box:
        box.write_file("list", "1\n2\n3\n4\n5\n")
        box.checkpoint("first")
        with box.fork() as fork:
            fork.exec("sed -i s/5/five/ list")
            assert box.merge(fork).changes.changed == ["/workspace/list"]
        assert (box.diff("first").counts.changed, box.patch("first")[-10:]) == (1, "\n-5\n+five\n")
        assert box.sleep().state == "asleep"
        assert client.import_("sandbox", "moved", client.export("sandbox", box.id)).id == "moved"
        assert box.restore("first").undo.kind == "undo"
        assert (box.read_text("list")[-2:], client.sandbox("moved").read_text("list")[-5:]) == ("5\n", "five\n")
        client.sandbox("moved").destroy()


def test_jobs_services_previews_and_code(client, box):
    job = box.start_job("echo done; exit 2")
    assert (box.wait_for_job(job.id).exit_code, [each.type for each in box.follow_job(job.id)]) == (
        2,
        ["stdout", "end"],
    )
    box.write_file("site/index.html", "hello")
    service = box.start_service(
        "web",
        "python3 -m http.server $PORT",
        port=8000,
        hostname="localhost:" + os.environ["SANDLOFT_URL"].split(":")[-1],
    )
    with client.previews(follow_redirects=True) as http:
        reply = http.get(service.url + "site")
        assert (reply.text, str(reply.url)) == ("hello", service.url + "site/")
    assert box.socket_url(port=8000).startswith("ws://")
    box.api.delete_service("web")

    chart = box.run_code("import matplotlib.pyplot as plt; plt.bar(['a'], [2]); plt.xlabel('x');").results[0].chart
    assert (chart.type, chart.x_label, chart.elements[0]["value"]) == ("bar", "x", 2)
    *_, result, end = box.stream_code("{'someKey': 1}")
    assert (result.result.json, isinstance(end, models.CellEventEnd)) == ({"someKey": 1}, True)


def test_templates_and_volumes(client):
    log = []
    tools = (
        Recipe()
        .copy("/usr/local/bin/greet", "#!/bin/sh\necho hi $my_Who", mode="755")
        .env({"my_Who": "you"})
        .run("greet")
    )
    assert client.build_template("tools", tools, on_log=log.append).ready_version == 1
    assert "hi you" in "".join(log)
    with pytest.raises(SandloftError, match="Step 4"):
        client.build_template("tools", tools.run("false"))
    client.api.create_volume("data")
    assert client.import_("volume", "twin", client.export("volume", "data")).name == "twin"
    with client.create(from_="tools", volumes=[{"name": "twin", "path": "/data", "read_only": True}]) as made:
        assert (made.exec("greet").stdout, made.info().volumes[0].read_only) == ("hi you\n", True)
