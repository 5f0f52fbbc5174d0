import re

import pytest

from tests.cli.commands import ROOT


def test_the_engine_pages_examples_run_and_learn():
    page, names = (ROOT / "docs/engine.md").read_text(), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
        assert names["task"].global_step == 100
    assert names["trainer"].callback_metrics["train/l1"] < 0.3


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]+`", "code", page.read_text())
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
