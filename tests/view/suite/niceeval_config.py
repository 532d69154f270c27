import os

from niceeval import Judge, Price, define_config

config = define_config(
    name="bookshop",
    judge=Judge(model="stand-in", base_url=os.environ["JUDGE_URL"]),
    pricing={"large": Price(input=5, output=25), "small": Price(input=1, output=5)},
)
