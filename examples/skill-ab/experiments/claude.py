from niceeval import define_experiment
from niceeval.agents import Skill, claude_code

MODEL = "claude-sonnet-4-6"

experiments = {
    # The baseline is there to be measured, so its misses do not fail the run.
    "plain": define_experiment(agent=claude_code(), model=MODEL, pass_rate=0),
    "skill": define_experiment(agent=claude_code(skills=[Skill("../skills/changelog")]), model=MODEL),
}
