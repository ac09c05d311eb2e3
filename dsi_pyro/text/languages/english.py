"""General knowledge of English. No word here belongs to a task's domain."""

import re

from dsi_pyro.text.languages.knowledge import CLOCK, NUMERIC_DATE, Knowledge, ending, pattern, word_set


def _one_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_DIGITS = "one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_DECADES = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: str(n) for n, word in enumerate(f"zero {_DIGITS} {_TEENS}".split())}
_NUMBERS |= {word: str(10 * n) for n, word in enumerate(_DECADES.split(), 2)}
_NUMBERS |= {"hundred": "100", "thousand": "1000", "million": "1000000"}

_COMPOUND = rf"{_one_of(_DECADES)}[\s-]{_one_of(_DIGITS)}"
_BELOW_HUNDRED = f"(?:{_COMPOUND}|{_one_of(f'{_DECADES} {_TEENS} {_DIGITS}')})"
_HUNDREDS = rf"(?:{_BELOW_HUNDRED}|a|\d) hundred(?:(?: and)? {_BELOW_HUNDRED})?"
_BELOW_THOUSAND = f"(?:{_HUNDREDS}|{_BELOW_HUNDRED})"
_THOUSANDS = rf"(?:{_BELOW_THOUSAND}|a|\d{{1,3}}) (?:thousand|million)(?:(?:,| and)? {_BELOW_THOUSAND})?"

_HOUR = rf"(?:\d{{1,2}}|{_one_of(f'{_DIGITS} ten eleven twelve')})"
_READING = rf"{_HOUR}(?:[:.]\d\d)?"
_OCLOCK = r"\s?o\W?\s?clock"
_DAYPART = _one_of("morning afternoon evening night")
_HALF_OF_DAY = rf"(?:\s?[ap]\.m\.?|\s?[ap]m| in the {_DAYPART}| at night)"
_LINKS = _one_of(
    """on and or but so please to at in is as would will works if with from until till through around instead
    i for that this of next"""
)
_NO_NOUN_FOLLOWS = rf"(?=\s*(?:[^\w\s]|$|{_LINKS}\b))"

_WEEKDAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_MONTH = _one_of(
    """january february march april (?-i:May) june july august september october november december
    jan feb mar apr jun jul aug sept sep oct nov dec"""
)
_FIRST_NINE = _one_of("first second third fourth fifth sixth seventh eighth ninth")
_ORDINAL = rf"(?:\d{{1,2}}(?:st|nd|rd|th)|(?:(?:twenty|thirty)[\s-])?{_FIRST_NINE}|\w+(?:nth|lfth|tieth))"
_YEAR = r"(?:,? (?:19|20)\d\d)?"

_NOT = r"(?:not|cannot|\w+n't|(?:do|does|is|did|wo|ca)nt)"
_GAP = _one_of("a an the any in on at for to be too about have include want like need do make go get")
_FILLER = rf"(?: to \w+| {_GAP}){{0,3}}"
_ALSO = r"(?:(?: \w+){1,2} n?or)?"
_NO_MODIFIER = _one_of("for of is be with just only and in at")

ENGLISH = Knowledge(
    numbers=_NUMBERS,
    articles=word_set("the a an"),
    hedges=word_set("around approximately roughly"),
    conjunctions=word_set("and or & plus"),
    before_verbs=word_set(
        "i you we they he she it that who please will 'll would should can could must n't am 'm be 've also"
    ),
    chatter=word_set(
        """hi hello hey howdy greetings goodbye bye thanks thank thx thankyou welcome sorry apologize pardon
        yes yeah yep yup nope nah ok okay alright sure oh ah hmm um wow actually maybe definitely certainly
        absolutely great good fine perfect wonderful awesome excellent fantastic lovely nice cool sounds
        sound need needs needed needing want wants wanted wanting like love prefer preferably look looking
        looks find finding help helping helpful helped assistance assist appreciate appreciated think guess
        believe hope hoping try trying let lets tell know wondering wonder interested able possible got im
        id ill ive thats dont doesnt going gonna wanna asap"""
    ),
    content=word_set("name first last next top bottom front full back side part amount call move"),
    name_links=word_set("of the de la"),
    endings=(("s", ""), ("es", ""), ("ies", "y"), ("ly", ""), ("ed", "e"), ("ed", "")),
    invariant=word_set(
        "news goods hardly lately nearly shortly early hourly daily nightly weekly monthly yearly"
    ),
    plural="s",
    adverb="ly",
    variants=(("tre", "ter"), ("our", "or"), ("ise", "ize")),
    long_number=pattern(_THOUSANDS, _HUNDREDS, _COMPOUND),
    time=pattern(
        rf"(?:(?:half|quarter|{_BELOW_HUNDRED}) past|quarter to) {_HOUR}(?:{_OCLOCK})?{_HALF_OF_DAY}?",
        rf"{_HOUR} (?:fifteen|thirty|forty[\s-]five){_HALF_OF_DAY}",
        rf"{_READING}(?:{_OCLOCK})?{_HALF_OF_DAY}",
        rf"{_READING}{_OCLOCK}",
        rf"(?<!day\s){_DAYPART} {_HOUR}(?![:.]\d){_NO_NOUN_FOLLOWS}",
        rf"(?:{_DAYPART} )?{CLOCK}",
        "noon|midday|midnight",
    ),
    date=pattern(
        rf"{_ORDINAL} (?:of )?(?:(?:{_MONTH}|(?<=of\s)may){_YEAR}|(?:this|next|the) month)",
        rf"(?:{_MONTH}|may(?= \d))\.? (?:the )?(?:{_ORDINAL}|\d{{1,2}}(?![:.]\d)){_YEAR}",
        rf"\d{{1,2}} (?:of )?{_MONTH}{_YEAR}",
        rf"(?<=the\s)\d{{1,2}}(?:st|nd|rd|th){_NO_NOUN_FOLLOWS}",
        rf"{_WEEKDAY},? (?:of )?(?:this|next) week",
        rf"(?:(?:this|next|last) )?{_WEEKDAY}",
        "day after tomorrow|later today|today|tomorrow|tonight",
        NUMERIC_DATE,
    ),
    qualified=pattern(r"\w+ly[ -]\w+ed"),
    not_a_value=pattern(
        rf"(?:the|that|this|which|either|any|each|every|another|other|no)"
        rf"(?: (?!{_NO_MODIFIER}\b)\w+){{0,2}} one",
        rf"an?(?: (?!{_NO_MODIFIER}\b)\w+){{1,2}} one{_NO_NOUN_FOLLOWS}",
        r"(?<!for\s)one(?= (?:that|which|with|in|of(?! us)|is|you|would|will|should|near|closer)\b)",
        r"one(?=[\s-](?:more|last|other|way|moment|second|sec)\b)",
    ),
    negation=ending(
        rf"(?:(?<!why\s)(?!^isn't){_NOT}|never|neither|except|other than|instead of|rather than|anything but)"
        f"{_FILLER}{_ALSO}"
    ),
    absence=ending(rf"(?:no|without|{_NOT} (?:need|want|require|have))(?! with){_FILLER}{_ALSO}(?: \w+)?"),
    withdrawal=ending(
        rf"(?:(?<!n't\s)forget|never ?mind|scratch|cancel|remove|take (?:off|out)|no longer \w+){_FILLER}"
    ),
    negator=pattern(_NOT, "never|sorry|unfortunately|afraid"),
    indifference=pattern(
        rf"{_NOT}(?: \w+){{0,2}} (?:care|matter|mind|picky|fussy|particular(?! \w)|important|concerned)",
        rf"(?:no|{_NOT})(?: \w+){{0,3}} (?:preferences?|issue|concern|object)",
        r"(?:any|either)(?: \w+){0,4} (?:is|are|will|would|should)(?: \w+)? (?:fine|ok|okay|good|do|work)",
        r"(?:in|of|at|with|for|\w+ing|that \w+) any(?! of\b)",
        r"whatever|whichever|surprise me|regardless|open to",
        r"no (?:specific|particular)|(?:anywhere|any ?time)(?=\s*(?:[.,!]|$|is|will|in))",
        r"^\W*(?:no\W+)?(?:any|anything|either|not really|not particularly)\W*$",
    ),
    preference=pattern("prefer(?:ence|ences|red)?", "particular", "specific", "certain", "in mind", "care"),
    acceptance=pattern(
        r"yes|yeah|yep|yup|sure|ok|okay|alright|all right|great|good|fine|perfect|nice|cool|excellent",
        r"works?|suits?|correct|right|exactly|ideal|awesome|wonderful|(?:like|love|take|do) (?:it|that)",
        "go ahead|no problem",
    ),
    refusal=pattern(r"^\W*(?:no(?! problem)|nope|nah|not really|sorry)"),
    alternative=pattern(
        r"(?:what|anything|something|any ?one|somewhere|who) else|another|other|others|different|instead",
        r"alternatives?|more (?:options|results|choices)|(?:how|what) about",
    ),
    yes=pattern(r"^\W*(?:yes|yeah|yep|yup|sure)"),
    no=pattern(r"^\W*(?:no|nope|nah)(?=\s*(?:[^\w\s]|$|(?:i|it|we|that|thanks?|not|no|just)\b))"),
    reference=pattern("same"),
    request=pattern(
        r"what(?! about)|whats|which(?! (?:is|has))|where|when|who|how (?:much|long|far|many)",
        r"(?:give|tell|send|get) me(?= (?:the|their|its|that|an?)\b)|provide|know|their|its",
        r"(?:can|could|may) (?:i|we)(?: \w+)? (?:get|have)(?= (?:the|their|its|that)\b)",
    ),
    hints={
        "long_number": re.compile(r"hundred|thousand|million|[nrfx]ty|ghty|nety"),
        "time": re.compile(rf"\d:\d|past|quarter|clock|{_DAYPART}|noon|midday|[\d\snoerxty][ap]\.?m\b"),
        "date": re.compile(
            r"day|tomorrow|tonight|month|jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec|\d(?:[-/.]\d|[snrt][tdh])"
        ),
        "qualified": re.compile(r"ly\W"),
        "not_a_value": re.compile(r"\bone\b"),
    },
)
