import runpy

from tests.support import pages


def test_the_python_example(tmp_path):
    (tmp_path / "example.py").write_text(pages.files("testing.md")["test_weather.py"])
    runpy.run_path(str(tmp_path / "example.py"))["test_the_model_asks_for_a_forecast"]()
