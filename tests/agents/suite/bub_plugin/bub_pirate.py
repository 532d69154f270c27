from bub import hookimpl


@hookimpl
def system_prompt():
    return "Say ahoy."
