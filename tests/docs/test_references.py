"""Check that the flags, config keys, names and links in the manual's prose exist."""

import contextlib
import io
import pkgutil
import re
from functools import cache
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from lt_tts.cli.main import COMMANDS, main
from tests.cli.commands import ROOT
from tests.docs.pages import MANUAL, Page

CONF = ROOT / "conf"
CONFIG_SECTIONS = ("model", "data", "trainer", "checkpoint", "samples", "scores", "logger")
SOURCE_FOLDERS = ("lt_tts", "conf", "examples", "benchmarks")

# Flags of other programs: SLURM and torchrun.
EXTERNAL_FLAGS = {"--signal", "--signals-to-handle"}
# These look like config keys, but are files or methods.
NOT_CONFIG_KEYS = {"model.onnx", "model.safetensors", "trainer.predict"}
# Names that the source does not contain: other projects' names, examples, and keys that are
# assembled from parts.
NAMES_OUTSIDE_SOURCE = {
    "HF_HUB_OFFLINE",
    "Host",
    "arctic_bdl",
    "arctic_slt",
    "discriminator_loss",
    "generator_average",
    "generator_loss",
    "lj_test_list",
    "network_average",
    "submitit_local",
    "timeout_min",
}


@cache
def get_flags(name):
    """Return the flags that `lt-tts NAME --help` lists."""
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.suppress(SystemExit):
        main([name, "--hydra-help" if name == "train" else "--help"])
    return set(re.findall(r"--[a-z][\w-]*", output.getvalue()))


@cache
def get_config_keys():
    """Return the dotted keys of all the recipes together."""
    keys = set()

    def add_keys(section, prefix):
        for name, value in section.items():
            keys.add(f"{prefix}{name}")
            if isinstance(value, dict):
                add_keys(value, f"{prefix}{name}.")

    with initialize_config_dir(str(CONF), version_base="1.3"):
        for path in CONF.glob("model/*.yaml"):
            add_keys(OmegaConf.to_container(compose("config", [f"model={path.stem}"])), "")
    return keys


@cache
def read_sources():
    """Return the text of every Python and YAML file outside the tests, by path."""
    sources = {}
    for folder in SOURCE_FOLDERS:
        for pattern in ("*.py", "*.yaml"):
            for path in (ROOT / folder).rglob(pattern):
                sources[path] = path.read_text("utf-8")
    return sources


@cache
def get_source_words():
    """Return every word in the source files and in their names."""
    words = set()
    for path, text in read_sources().items():
        words.update(re.findall(r"\w+", text))
        words.add(path.stem)
    return words


def find_unknown_flags(code):
    """Check flags against the command that `code` names, or else against all commands."""
    flags = set(re.findall(r"(?<![\w-])--[a-z][\w-]*", code)) - EXTERNAL_FLAGS
    name = code.removeprefix("lt-tts ").split()[0]
    if name in COMMANDS:
        return sorted(flags - get_flags(name))
    if code.startswith("lt-tts "):
        return [name]
    for name in COMMANDS:
        flags -= get_flags(name)
    for path, text in read_sources().items():
        if "benchmarks" in path.relative_to(ROOT).parts:
            flags -= set(re.findall(r'"(--[\w-]+)"', text))
    return sorted(flags)


def find_unknown_keys(code):
    """Check `group=option`, and dotted keys with or without a value."""
    override = re.match(r"'?([+~]*)([\w.]+)(?:=([\w-]+)$)?", code)
    if override is None:
        return []
    prefix, key, option = override.groups()
    key = key.removesuffix(".")  # a placeholder such as <name> follows
    if option and (CONF / key).is_dir():
        exists = (CONF / key / f"{option}.yaml").exists()
        return [] if exists or option.isupper() else [code]
    if key.partition(".")[0] not in CONFIG_SECTIONS or key in NOT_CONFIG_KEYS:
        return []
    if prefix.startswith("+"):  # this adds a key, so only its section has to exist
        key = key.rpartition(".")[0]
    return [] if key in get_config_keys() else [key]


def find_unknown_imports(code):
    unknown = []
    for name in re.findall(r"\blt_tts(?:\.\w+)+", code):
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            unknown.append(name)
    return unknown


def find_unknown_names(code):
    """Check that each snake_case or CamelCase name of an API reference occurs in the source."""
    is_reference = re.fullmatch(r"(?:(?:val|test|train)/)?([A-Za-z_][\w.]*)(\(.*\)| ?=.*)?", code)
    if not is_reference:
        return []
    names = [name for name in is_reference[1].split(".") if re.search(r"\w_\w|[A-Z][a-z]", name)]
    return sorted(set(names) - get_source_words() - NAMES_OUTSIDE_SOURCE)


def find_unknown_references(code):
    return [
        *find_unknown_flags(code),
        *find_unknown_keys(code),
        *find_unknown_imports(code),
        *find_unknown_names(code),
    ]


def find_broken_links(page):
    broken = []
    for link in page.links:
        if link.startswith("https://"):
            continue
        path, _, anchor = link.partition("#")
        target = page.path.parent / path if path else page.path
        if not target.exists() or (anchor and anchor not in Page(target).anchors):
            broken.append(link)
    return broken


@pytest.mark.parametrize("path", MANUAL, ids=lambda path: path.name)
def test_inline_code_refers_to_existing_names(path):
    unknown = []
    for code in Page(path).inline_code:
        unknown += find_unknown_references(code)
    assert unknown == []


@pytest.mark.parametrize("path", sorted({*MANUAL, *ROOT.glob("*.md")}), ids=lambda path: path.name)
def test_links_resolve(path):
    assert find_broken_links(Page(path)) == []


def test_readme_links_to_every_page():
    linked = {ROOT / link for link in Page(ROOT / "README.md").links}
    assert set(MANUAL) - linked == {ROOT / "README.md"}


def test_pages_cited_in_source_exist():
    for path, text in read_sources().items():
        for page in re.findall(r"\bdocs/[\w-]+\.md", text):
            assert (ROOT / page).exists(), f"{path} cites {page}"


@pytest.mark.parametrize(
    "code",
    [
        "--vocodr",
        "lt-tts check --speed",
        "lt-tts say",
        "model=hifgan",
        "data.mel.hop=128",
        "'data.colums=[id,text]'",
        "+model.loses.mel={}",
        "lt_tts.engine.StepsLoader",
        "StepsLoader(dataset)",
        "val/mel_l3",
    ],
)
def test_misspelled_reference_is_found(code):
    assert find_unknown_references(code)


def test_broken_link_is_found():
    Path("other.md").write_text("# The `first` step\n")
    Path("page.md").write_text("[a](other.md#the-first-step) [b](other.md#second) [c](gone.md)\n")
    assert find_broken_links(Page(Path("page.md"))) == ["other.md#second", "gone.md"]
