"""The server and the command line work behind a proxy, with a private CA."""

import os

import pytest
from jobs import nax_app
from proxy import PASSWORD, CompanyNetwork
from world import gated

from nax_app import __version__
from nax_app.github.errors import Unavailable
from nax_app.network.settings import read_network
from nax_app.web.settings import SettingsError, load_settings

CHANNELS = "webhook: {urlEnv: NAX_NOTIFY_HOOK}, discord: {urlEnv: NAX_NOTIFY_DISCORD}, slack: {channel: '#deploys'}"


@pytest.fixture(autouse=True)
def _no_proxy_from_the_shell(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name == "SSL_CERT_FILE"]:
        monkeypatch.delenv(name)


@pytest.fixture
async def network(tmp_path, monkeypatch):
    async with CompanyNetwork(tmp_path) as network:
        monkeypatch.setenv("HTTPS_PROXY", network.proxy)
        monkeypatch.setenv("SSL_CERT_FILE", network.ca_file)
        yield network


@pytest.mark.parametrize("channels_are_exempt", [False, True])
async def test_the_main_job_goes_through_the_proxy(network, outside, world, monkeypatch, channels_are_exempt):
    github, channels = await network.https_for(world.github.url), await network.https_for(outside.url)
    for name, value in outside.env.items():
        monkeypatch.setenv(name, value.replace(outside.url, channels))
    if channels_are_exempt:
        monkeypatch.setenv("NO_PROXY", f"corp.test, {channels.removeprefix('https://')}")
    await world.restart(github_api_url=f"{github}/api/v3", metrics_token="m")

    issue = await world.waiting(gated(), settings=f"notify: {{onWait: {{{CHANNELS}}}}}")
    await issue.say("/nax approve", by="noor")
    await world.finish()

    assert (await issue.status(), len(world.dispatches)) == ("completed", 1)
    assert len(outside.webhook) == len(outside.discord) == len(outside.messages) == 1
    assert set(network.connections) == {github, channels}
    assert sorted(network.tunnels) == sorted(
        to for to in network.connections if to == github or not channels_are_exempt
    )
    assert outside.webhook[0].headers["User-Agent"] == f"nax-app/{__version__}"
    assert "Proxy-Authorization" not in outside.webhook[0].headers
    async with world.http.get("/metrics", headers={"Authorization": "Bearer m"}) as response:
        assert f'nax_build_info{{version="{__version__}"}} 1' in await response.text()


async def test_the_command_line_goes_through_the_proxy_and_explains_a_refusal(network, world):
    await world.waiting()
    server = await network.https_for(world.url)
    env = {"NAX_SERVER": server, "NAX_TOKEN": world.github.user_token("mia"), "HOME": str(world.folder)}

    status, said = await nax_app(world, "inbox", env=env | {"HTTPS_PROXY": "", "ALL_PROXY": network.proxy})
    assert (status, "Ship it?" in said, network.tunnels) == (0, True, [server])

    status, said = await nax_app(world, "inbox", env=env | {"HTTPS_PROXY": network.proxy.replace(PASSWORD, "hunter3")})
    [line] = said.splitlines()
    assert (status, "407" in line, "HTTPS_PROXY" in line, "hunter" in line) == (9, True, True, False)
    assert await nax_app(world, "--version") == (0, f"nax-app {__version__}\n")


@pytest.mark.parametrize("setting", ["HTTPS_PROXY", "SSL_CERT_FILE"])
async def test_a_write_that_never_got_through_is_safe_to_repeat_and_names_the_setting(
    network, world, monkeypatch, setting
):
    github = await network.https_for(world.github.url)
    monkeypatch.setenv(setting, network.proxy.replace(PASSWORD, "hunter3") if setting == "HTTPS_PROXY" else "")
    await world.restart()

    with pytest.raises(Unavailable, match=setting) as raised:
        await world.server.services.transport.send("POST", f"{github}/api/v3/app", None)
    assert "hunter" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HTTPS_PROXY", "socks5://nax:hunter2@proxy.test:1080"),
        ("HTTPS_PROXY", "http://nax:hunter2/x@proxy.test"),
        ("HTTPS_PROXY", "http://nax:1#hunter2@proxy.test"),
        ("https_proxy", "http://nax:hunter2@proxy.test:99999"),
        ("HTTP_PROXY", "http://nax:hunter2@"),
        ("ALL_PROXY", "http://nax:hunter2@"),
        ("SSL_CERT_FILE", "missing.pem"),
        ("SSL_CERT_FILE", __file__),
    ],
)
def test_an_unusable_setting_is_one_line_without_the_password(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SettingsError, match=rf"^{name}: .*\.$") as raised:
        load_settings()
    assert "hunter" not in str(raised.value)


def test_no_proxy_covers_whole_names_and_their_subdomains(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", " proxy.test:3128\r")
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.test:3128/")
    monkeypatch.setenv("NO_PROXY", "Corp.test, *.lab.test,.dev.test other.test:8443,")
    network = read_network()
    direct, proxied = ["corp.test", "git.corp.test", "a.lab.test", "dev.test"], ["notcorp.test", "other.test"]
    assert [host for host in direct + proxied if network.proxy_for("https", host, None)] == proxied
    assert network.proxy_for("http", "notcorp.test", 80).url == "http://proxy.test:3128"
    assert network.proxy_for("http", "localhost", 3000) is None


def test_all_proxy_fills_in_for_a_missing_variable_unless_it_is_socks(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://own.test")
    for value, added in [("all.test:1", {"https": "http://all.test:1"}), ("socks5://all.test", {})]:
        monkeypatch.setenv("ALL_PROXY", value)
        found = {scheme: proxy.url for scheme, proxy in read_network().proxies.items()}
        assert found == {"http": "http://own.test"} | added
