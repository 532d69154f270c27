"""The third depth. Each variant differs from the baseline in one thing."""

from experiments._apps import node

from niceeval import define_experiment

agent = node("ai-sdk/adapter-flags.ts")
TERSE = "You are the support desk of a bicycle shop. Look orders up, and answer in as few words as you can."

experiments = {
    "baseline": define_experiment(agent=agent, model="gpt-5.5"),
    "terse": define_experiment(agent=agent, model="gpt-5.5", flags={"instructions": TERSE}),
    "mini": define_experiment(agent=agent, model="gpt-5.4-mini"),
}
