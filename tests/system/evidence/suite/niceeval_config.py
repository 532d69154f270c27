import os

from conversations import MAX_VALUE, PRICE

from niceeval import Judge, Price, define_config
from niceeval.results import redact

redact.MAX_VALUE = MAX_VALUE

config = define_config(
    pricing={"m": Price(**PRICE)},
    judge=Judge(model="m", base_url=os.environ["JUDGE_URL"]),
    max_concurrency=16,
)
