from niceeval import Price, define_config

# An eighth of a dollar for a token, so that sums are exact.
config = define_config(pricing={"stand-in": Price(input=125_000, output=125_000)})
