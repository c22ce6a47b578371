from concurrent.futures import ThreadPoolExecutor

from tests.servers import eventually
from toolpane.apps.load import load_app
from toolpane.problems import Report

FILES = {
    "imports/Custom Code.yml": """
        appSlug: Custom Code
        config:
          functions:
            scale:
              language: python
              parameters: {sizes: {type: array}, by: {type: number, default: 2}}
              code: |
                import math
                sizes.append(math.floor(3.5))
                return {"sizes": [size * by for size in sizes], "text": '''{{a}}
                b'''}
            stop: {language: python, code: raise SystemExit("no")}
            odd: {language: python, code: return object()}
            trim: {language: ruby, code: return text.trim()}
    """
}
RUN = """
    do:
      - Custom Code.run:
          function: '{{arguments.name}}'
          parameters: {sizes: '{{config.sizes}}'}
          onError: continue
          output: output
"""


def test_a_declared_function_gets_copies_and_defaults(shop):
    client = shop(files=FILES, config={"sizes": [1]}, main=RUN)
    assert [client.call("main", name="scale").value for _ in "12"] == [{"sizes": [2, 6], "text": "{{a}}\nb"}] * 2


def test_a_failure_is_named(shop, caplog):
    client = shop(files=FILES, main=RUN)
    assert client.call("main", name="stop").value == {
        "error": "CustomCodeError",
        "message": "`stop` failed on line 1 of its code: SystemExit: no",
    }
    assert "did not return JSON" in client.call("main", name="odd").value["message"]
    assert "did you mean `scale`?" in client.call("main", name="scal").value["message"]
    assert client.call("main", name="trim").is_error
    assert "`trim` is in `ruby`" in caplog.text


def test_inline_code_leaves_the_event_loop_free(shop, tmp_path):
    source = """
        do:
          - Custom Code.run:
              language: python
              parameters: {flag: '{{arguments.flag}}'}
              output: output
              code: |
                import os, time
                os.mkdir(payload["flag"])
                while os.path.exists(flag): time.sleep(0.005)
                return "released"
    """
    client, flag = shop(hold=source, quick="output: quick"), tmp_path / "flag"
    with ThreadPoolExecutor() as threads:
        held = threads.submit(client.call, "hold", flag=str(flag))
        eventually(flag.exists)
        assert client.call("quick").text == "quick"
        flag.rmdir()
        assert held.result().text == "released"


def test_check_names_an_unknown_language_and_bad_python(workspace):
    source = "do:\n- Custom Code.run: {function: trim}\n- Custom Code.run: {code: 'return ('}"
    load_app(workspace(files=FILES, main=source), report := Report())
    assert [str(each) for each in report.problems] == [
        "automations/main.yml:2: warning: `trim` is in `ruby`, which is not supported; "
        "Custom Code is `nodejs` or `python`; a call that gets here fails",
        "automations/main.yml:3: `code` is not valid Python, on line 1 of its code: '(' was never closed",
    ]
