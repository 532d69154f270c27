from customer import stand_in

from niceeval import Price, define_config

config = define_config(
    # With a key, use a real model instead: user_model=Model(model="gpt-4o-mini")
    user_model=stand_in(),
    # Made-up prices, in dollars per million tokens, so that costs show. Known models need none.
    pricing={"rules": Price(input=3, output=15), "stand-in": Price(input=1, output=4)},
)
