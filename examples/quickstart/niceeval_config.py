from niceeval import Price, define_config

# A made-up price, in dollars per million tokens, so that cost shows. Known models need none.
config = define_config(pricing={"rules": Price(input=3, output=15)})
