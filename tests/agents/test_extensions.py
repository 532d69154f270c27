import subprocess

import pytest
import yaml

from niceeval.agents import McpServer, Plugin, Skill, bundles
from niceeval.agents.extension_files import ExtensionFiles
from niceeval.agents.options import Options
from niceeval.model import UsageError
from tests.support.system import need

TIDY = "---\nname: tidy\ndescription: How to tidy.\n---\nSort by colour.\n"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def commit(repo, files, tag):
    def git(*words):
        argv = [need("git"), "-c", "user.name=test", "-c", "user.email=test@example.com", *words]
        env = {"HOME": str(repo)}
        return subprocess.run(argv, cwd=repo, env=env, check=True, capture_output=True, text=True).stdout

    write(repo, files)
    for words in (["init"], ["add", "."], ["commit", "-m", tag], ["tag", tag]):
        git(*words)
    return git("rev-parse", "HEAD").strip()


def fetched(*skills, **options):
    return ExtensionFiles(Options(skills=skills, **options))


def document(fetched, name):
    _, header, body = fetched.skills[name].files["SKILL.md"].data.decode().split("---\n", 2)
    return yaml.safe_load(header), body


def test_a_folder_comes_whole_and_a_file_alone(tmp_path):
    write(tmp_path, {"SKILL.md": TIDY, "scripts/go.sh": "ls", ".git/config": ""})
    (tmp_path / "scripts/go.sh").chmod(0o755)
    files = fetched(Skill(tmp_path)).skills["tidy"].files
    assert {name: file.executable for name, file in files.items()} == {
        "SKILL.md": False,
        "scripts/go.sh": True,
    }
    assert list(fetched(Skill(tmp_path / "SKILL.md")).skills["tidy"].files) == ["SKILL.md"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("SKILL.md", TIDY),
        ("SKILL.md", "\ufeff" + TIDY),
        ("SKILL.md", TIDY.replace("\n", "\r\n")),
        ("SKILL.md", TIDY.replace("---\n", "--- \n")),
        ("SKILL.md", "\n" + TIDY),
        ("skill.md", TIDY),
        ("Skill.MD", TIDY),
    ],
)
def test_a_skill_as_people_save_it_is_the_same_skill(tmp_path, name, text):
    found = fetched(Skill(write(tmp_path, {name: text})))
    assert document(found, "tidy") == ({"name": "tidy", "description": "How to tidy."}, "Sort by colour.\n")
    assert list(found.skills["tidy"].files) == ["SKILL.md"]


def test_front_matter_that_only_lenient_agents_read_becomes_valid(tmp_path):
    text = TIDY.replace("How to tidy.", "Use when: tidying\nargument-hint: [from] [to]")
    header, _ = document(fetched(Skill(write(tmp_path, {"SKILL.md": text}))), "tidy")
    assert header == {"name": "tidy", "description": "Use when: tidying", "argument-hint": "[from] [to]"}


def test_plain_markdown_gets_the_front_matter_that_agents_need(tmp_path):
    write(tmp_path, {"style.md": "# House style\nBe brief.\n"})
    header, body = document(fetched(Skill(tmp_path / "style.md")), "style")
    assert (header, body) == ({"name": "style", "description": "House style"}, "# House style\nBe brief.\n")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"README.md": "Hi"}, "holds no SKILL.md"),
        ({"a/SKILL.md": "A", "b/SKILL.md": "B"}, r"several skills: a, b. Choose with names="),
        ({"SKILL.md": ""}, "is empty"),
        ({"SKILL.md": TIDY.encode("utf-16")}, "as UTF-8"),
        ({"SKILL.md": "---\nname: ../up\n---\nText"}, "is named '../up'"),
        ({"SKILL.md": "---\nname: [1]\n---\nText"}, "as text"),
    ],
)
def test_a_skill_that_cannot_be_used_is_refused_where_it_is_named(tmp_path, files, cause):
    with pytest.raises(UsageError, match=cause):
        Skill(write(tmp_path, files))


def test_a_folder_past_the_limits_is_refused(tmp_path, monkeypatch):
    write(tmp_path, {"SKILL.md": TIDY})
    with (tmp_path / "big").open("wb") as sparse:
        sparse.truncate(bundles.MAX_BYTES)
    with pytest.raises(UsageError, match="over 100 MiB"):
        Skill(tmp_path)
    monkeypatch.setattr(bundles, "MAX_FILES", 2)
    with pytest.raises(UsageError, match="over 2 files"):
        Skill(tmp_path)


def test_two_skills_cannot_share_a_name(tmp_path):
    write(tmp_path, {"a/SKILL.md": TIDY, "b/SKILL.md": TIDY})
    with pytest.raises(UsageError, match="Two skills are named 'tidy'"):
        fetched(Skill(tmp_path / "a"), Skill(tmp_path / "b"))


def test_a_repository_gives_the_chosen_skills_at_the_ref(tmp_path):
    first = commit(tmp_path, {"skills/tidy/SKILL.md": TIDY, "skills/cook/SKILL.md": "Cook."}, "v1")
    commit(tmp_path, {"skills/tidy/SKILL.md": TIDY.replace("colour", "size")}, "v2")
    url = tmp_path.as_uri()

    old, new = fetched(Skill(repo=url, ref="v1", names=["tidy"])), fetched(Skill(repo=url, names="tidy"))
    assert (document(old, "tidy")[1], document(new, "tidy")[1]) == ("Sort by colour.\n", "Sort by size.\n")
    assert old.origins == {"tidy": {"repo": url, "ref": "v1", "commit": first, "sha256": old.hashes[-1]}}
    assert fetched(Skill(repo=url, ref=first, names=["tidy"])).hashes == old.hashes != new.hashes
    for skill, cause in [
        (Skill(repo=url), "several skills: cook, tidy"),
        (Skill(repo=url, names=["wash"]), "no skill named 'wash'. It has: cook, tidy"),
        (Skill(repo=url, ref="v9"), "git cannot fetch v9"),
    ]:
        with pytest.raises(UsageError, match=cause):
            fetched(skill)


@pytest.mark.parametrize("extension", ["skill", "plugin"])
def test_a_repository_cannot_link_to_this_machines_files(tmp_path, extension):
    write(tmp_path, {"private.txt": "mine", "repo/SKILL.md": TIDY})
    (tmp_path / "repo/notes.txt").symlink_to(tmp_path / "private.txt")
    commit(tmp_path / "repo", {}, "v1")
    url = (tmp_path / "repo").as_uri()
    with pytest.raises(UsageError, match=r"notes\.txt is a link that leads out"):
        fetched(Skill(repo=url)) if extension == "skill" else fetched(plugins=[Plugin("tidy", url)])


def test_githubs_short_form_becomes_a_url():
    assert Skill(repo="owner/skills").repo == "https://github.com/owner/skills.git"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (Skill, "either `path`, or `repo`"),
        (lambda: Skill("nowhere"), "nowhere does not exist"),
        (lambda: McpServer("my server", "x"), "may hold only letters"),
        (lambda: McpServer("a", "x", args="--port 1"), "are lists"),
        (lambda: McpServer("a", "x", files=["gone.py"]), "gone.py does not exist"),
        (lambda: Plugin("greeter@harbour", "owner/name"), "Leave out any @marketplace"),
        (lambda: Plugin("greeter", "./nowhere"), "Give a folder, a git URL"),
    ],
)
def test_a_mistake_names_its_cause(make, cause):
    with pytest.raises(UsageError, match=cause):
        make()
