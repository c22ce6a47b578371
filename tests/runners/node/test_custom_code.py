FILES = {
    "imports/Custom Code.yml": """
        config:
          functions:
            digest:
              parameters: {text: {type: string}, length: {default: 6}, not-a-name: {}}
              code: |
                const crypto = require("crypto");
                console.log(await text);
                return crypto.createHash("sha256").update(text).digest("hex").slice(0, length); // short
            broken: {code: "const a = null;\\nreturn a.b"}
            long: {code: 'return {id: 2n ** 53n + 1n, mean: NaN}'}
            garbled: {code: "return ("}
            quits: {code: process.exit(3)}
    """
}
RUN = """
    do:
      - Custom Code.run: {function: '{{arguments.name}}', parameters: {text: abc}, onError: continue, output: output}
"""


def test_javascript_functions_run_and_their_failures_are_named(node_on_path, shop, capfd):
    client = shop(files=FILES, main=RUN)
    for name, message in [
        ("broken", "`broken` failed on line 2 of its code: TypeError: Cannot read properties of null"),
        ("garbled", "SyntaxError"),
        ("quits", "`quits` failed: Node exited with the code 3"),
    ]:
        assert message in client.call("main", name=name).value["message"]
    assert client.call("main", name="digest").text == "ba7816"
    assert client.call("main", name="long").value == {"id": 2**53 + 1, "mean": None}
    assert "abc" not in capfd.readouterr().err
