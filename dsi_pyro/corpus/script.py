"""What the synthetic sample's speakers can say: an invented island's help desk."""

from typing import NamedTuple


class Slot(NamedTuple):
    """A slot's values, the phrases that carry one (at ``{}``), and the agent's ways to ask for it."""

    values: list[str]
    phrases: list[str]
    questions: list[str]
    optional: bool = False


class Domain(NamedTuple):
    """A service: how the user names it, its slots, what the agent offers, and the facts it can tell."""

    things: list[str]
    slots: dict[str, Slot]
    offer: tuple[str, Slot]
    facts: list[str]


def _each(alternatives: str) -> list[str]:
    return alternatives.split("|")


def _slot(values: str, phrases: str, questions: str = "", *, optional: bool = False) -> Slot:
    return Slot(_each(values), _each(phrases), _each(questions), optional)


_PLACES = "Ashmere|Port Elwin|Kestrel Bay|Dunhollow|Marlwick|Tarn Head|Oxcombe|Saltby|Wrenfield|Brackwater"
_FROM = _slot(_PLACES, "from {}|starting from {}|out of {}", "Where from?|Where should it start?")
_TO = _slot(_PLACES, "to {}|going to {}|over to {}", "Where to?|And where is it headed?")
_DAY = _slot(
    "Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday",
    "on {}|this {}|for {}",
    "Which day?|What day suits you?|On which day would that be?",
)
_TIME = _slot(
    "7:30|8:15|9:00|10:45|11:20|13:10|14:30|15:50|17:05|18:40",
    "at {}|around {}|at about {}",
    "What time?|Is there a time you prefer?|When in the day?",
    optional=True,
)

DOMAINS = {
    "ferry": Domain(
        _each("a ferry|a ferry crossing|a sailing|a ferry ticket"),
        {
            "from": _FROM,
            "to": _TO,
            "day": _DAY,
            "time": _TIME,
            "passengers": _slot("2|3|4|5|6", "for {} passengers|for {} adults", "How many are sailing?"),
        },
        ("vessel", _slot("Grey Heron|Morning Tide|Lady Isolde|Puffin", "aboard the {}|on the {}")),
        _each("fare|pier|reference"),
    ),
    "courier": Domain(
        _each("a courier|a delivery|a courier pickup|a parcel delivery"),
        {
            "from": _FROM,
            "to": _TO,
            "day": _DAY,
            "item": _slot(
                "laptop|guitar|suitcase|painting|wedding dress|microscope",
                "for my {}|to carry my {}",
                "What are you sending?|What is in the parcel?",
            ),
            "speed": _slot(
                "express|economy|overnight", "by {} shipping|at the {} rate", "How fast?", optional=True
            ),
        },
        ("carrier", _slot("Swiftpost|Red Kite|Parcelo|Blue Wagon", "through {}|with {}")),
        _each("fare|weight_limit|reference"),
    ),
    "vet": Domain(
        _each("a vet|a vet appointment|a visit to the animal clinic"),
        {
            "animal": _slot("dog|cat|rabbit|parrot|tortoise|ferret", "for my {}|for our {}", "Which pet?"),
            "treatment": _slot(
                "vaccination|checkup|microchip|blood test|dental cleaning",
                "to get a {}|about a {}",
                "What does your pet need?|Which treatment is it for?",
            ),
            "day": _DAY,
            "time": _TIME,
        },
        ("doctor", _slot("Okafor|Lindqvist|Moreau|Tanaka", "with Doctor {}")),
        _each("fee|floor|reference"),
    ),
    "bicycle": Domain(
        _each("a bicycle|a bike rental|a bike to hire"),
        {
            "town": _slot(_PLACES, "in {}|near {}", "In which town?|Where will you be riding?"),
            "day": _DAY,
            "kind": _slot(
                "electric|folding|tandem|racing|cargo",
                "in the {} style|from your {} range",
                "Which kind of bike?|What sort do you ride?",
                optional=True,
            ),
        },
        ("shop", _slot("Spoke House|Pedal Barn|Freewheel|Chain Gang", "at {}|rented by {}")),
        _each("fee|deposit|reference"),
    ),
}

# A fact's ways of being asked for, its answer, and the answer's values.
FACTS = {
    "fare": (_each("What is the fare?|How much will it cost?"), "The fare is {}.", _each("$12|$19|$27")),
    "fee": (_each("What is the fee?|How much do you charge?"), "The fee is {}.", _each("$25|$40|$65")),
    "pier": (_each("Which pier is it?|Where do we board?"), "You board at {}.", _each("pier A|pier B")),
    "floor": (_each("Which floor is the clinic on?"), "It is on the {} floor.", _each("ground|top")),
    "deposit": (_each("Is there a deposit?|How big is the deposit?"), "We hold {}.", _each("$50|$80")),
    "weight_limit": (_each("What is the weight limit?|How heavy can it be?"), "Up to {}.", ["20 kg"]),
    "reference": (
        _each("Can I have the reference?|What is my reference?"),
        "Your reference is {}.",
        _each("QX41|LM07|ZP93|HB58|TK26"),
    ),
}

HELLOS = _each("Hello!|Hi there.|Good morning.|Hi, sorry to bother you.|Hey, quick question.")
WELCOMES = _each("Hello, how can I help?|Welcome to the island desk. What do you need?")
OPENINGS = _each("I need {}.|I'd like {}.|Can you arrange {}?|Could I get {}?|Please find me {}.")
FOLLOW_UPS = _each("I also need {}.|One more thing: {}.|Yes, can you add {}?|Next I'd like {}.")
ANSWERS = _each("{}, please.|{}.|Let's say {}.|I'd like it {}.|{} would be great.|Hmm, {} I think.")
ANY = _each("Any is fine.|I don't mind.|No preference, really.|Whatever you have.")
CHANGES = _each("Actually, make that {}.|Sorry, I meant {}.|Wait, can we do it {} instead?")
ECHOES = _each("Okay, {}.|Got it: {}.|Sure, {}.|Noted, {}.")
NODS = _each("Certainly.|No problem.|All right.")
OFFERS = _each("I can do that {}. Shall I book it?|There is an opening {}. Would that work?")
ACCEPTS = _each("Yes, please.|That works for me.|Sounds good, go ahead.|Perfect, book it.")
DECLINES = _each("No, I'd rather have it {}.|Could it be {} instead?")
BOOKED = _each("Your booking for {} is confirmed.|Done, I have reserved {}.")
CHATTER = _each("One moment, let me check my notes.|Sorry, my phone is slow today.|Hang on a second.")
PATIENCE = _each("Take your time.|No rush.")
MORE = _each("Anything else?|Can I help with something more?")
THANKS = _each("No, that's all. Thanks!|Thank you, goodbye.|Great, thanks for your help.|That's it, cheers.")
FAREWELLS = _each("You're welcome!|Enjoy your day.|Glad to help. Goodbye.")
