"""A provider's fingerprint follows its options and its sources, and not where the suite is."""

from dataclasses import dataclass

from niceeval.sandbox import Provider, bubblewrap, docker, host


def built_in(root, dockerfile="FROM scratch\n"):
    root.mkdir(exist_ok=True)
    (root / "Dockerfile").write_text(dockerfile)
    return docker(dockerfile=root / "Dockerfile").fingerprint(root)


def test_every_option_counts(tmp_path):
    providers = [host(), host(ignore=["a"]), bubblewrap(), bubblewrap(False), docker(), docker(cpus=1)]
    assert len({provider.fingerprint(tmp_path) for provider in providers}) == len(providers)


def test_a_moved_suite_keeps_it_and_an_edited_source_does_not(tmp_path):
    first = built_in(tmp_path / "here")
    assert built_in(tmp_path / "there") == first
    assert built_in(tmp_path / "here", "FROM busybox:1\n") != first


def test_a_provider_needs_only_open(tmp_path):
    @dataclass(frozen=True)
    class Remote(Provider):
        region: str

        def open(self, request): ...

    assert Remote("eu").fingerprint(tmp_path) == Remote("eu").fingerprint(tmp_path)
    assert Remote("eu").fingerprint(tmp_path) != Remote("us").fingerprint(tmp_path)
