"""The real server, behind a link that loses or changes its replies."""

import httpx
import pytest

from sandloft import Sandloft, SandloftError


class Link(httpx.HTTPTransport):
    def __init__(self, change):
        super().__init__()
        self.change, self.seen = change, set()

    def handle_request(self, request):
        response = super().handle_request(request)
        body, first = response.read(), str(request.url) not in self.seen
        self.seen.add(str(request.url))
        dropped = ("content-length", "content-encoding", "transfer-encoding")
        headers = {name: value for name, value in response.headers.items() if name not in dropped}
        return httpx.Response(response.status_code, headers=headers, content=self.change(body, first))


def through(client, change):
    return Sandloft(tenant=client._connection.tenant, http=httpx.Client(transport=Link(change), timeout=None))


def lose_first(body, first):
    if first:
        raise httpx.ReadError("lost")
    return body


def test_only_what_cannot_happen_twice_is_sent_again(client):
    lossy = through(client, lose_first)
    made = lossy.create(labels={"link": "lossy"})
    assert [each.id for each in client.list(labels={"link": "lossy"})] == [made.id]
    made.write_file("large", bytes(17 << 20))
    with pytest.raises(SandloftError, match="got no answer"):
        made.exec("echo once >>count")
    assert client.sandbox(made.id).exec("cat count; wc -c <large").stdout == f"once\n{17 << 20}\n"
    client.sandbox(made.id).destroy()


def test_a_reply_that_is_cut_short_raises(client, box):
    box.write_file("whole", "x" * 100)
    cut = through(client, lambda body, _: body[:-20])
    for call in [
        lambda: cut.sandbox(box.id).read_file("whole"),
        lambda: list(cut.sandbox(box.id).stream("echo a")),
        lambda: list(cut.export("sandbox", box.id)),
    ]:
        with pytest.raises(SandloftError, match="broke off"):
            call()


def test_what_a_later_server_adds_does_no_harm(client, box):
    def grown(body, _):
        return body.replace(b'"state":"running"', b'"state":"dozing","new":1').replace(
            b'"type":"start"', b'"type":"new"'
        )

    later = through(client, grown).sandbox(box.id)
    assert (later.info().state, [each.type for each in later.stream("true")]) == ("dozing", ["exit"])
