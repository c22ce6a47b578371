modules:
  rovo:mcp:
    - key: "my-app"
      name: Tasks
      tools:
        - list-tasks
        - add-task
  action:
    - key: list-tasks
      name: List tasks
      function: listTasks
      actionVerb: GET
      description: Show the user's tasks as a table.
    - key: add-task
      name: Add a task
      function: addTask
      actionVerb: CREATE
      description: Add a task. The user checks it in a form first.
      inputs:
        title:
          title: Title
          type: string
          required: false
          description: What has to be done
  function:
    - key: listTasks
      handler: index.list_tasks
    - key: addTask
      handler: index.add_task
