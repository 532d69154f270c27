from niceeval.testing import Call, Reply

COMMANDS = {
    "[serve]": "while :; do echo beat; date +%N >>/tmp/beats; sleep 0.1; done",
    "[brief]": "until [ -e /tmp/go ]; do sleep 0.1; done",
}


def script(conversation):
    said = conversation.prompt
    if "task-notification" in said and "[again]" not in said:
        return "It has ended."
    for tag, command in COMMANDS.items():
        if tag in said and conversation.step == 0:
            return Reply(calls=[Call("Bash", {"command": command, "run_in_background": True})])
    if "[brief]" in said and conversation.step == 1:
        return Reply(calls=[Call("Bash", {"command": "(sleep 1; touch /tmp/go) >/dev/null 2>&1 &"})])
    return "Done."
