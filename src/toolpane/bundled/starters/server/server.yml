name: my-app

# Put your own server here: its `command`, `args` and `env`, or its `url` and `headers`.
# Write a credential as "${secret.NAME}".
command: "my-python"
args: [example_server.py]

# Each tool that does not only read waits for this: `caller`, `admin` or `group:NAME`.
approval: caller
