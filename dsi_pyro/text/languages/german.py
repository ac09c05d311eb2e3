"""General knowledge of German. No word here belongs to a task's domain."""

from dsi_pyro.text.languages.knowledge import CLOCK, NUMERIC_DATE, Knowledge, ending, pattern, word_set

_TO_TWELVE = "null eins zwei drei vier fünf sechs sieben acht neun zehn elf zwölf"
_NUMBERS = {word: str(n) for n, word in enumerate(_TO_TWELVE.split())}
_HOUR = rf"(?:\d{{1,2}}|{'|'.join(_NUMBERS)})"
_WEEKDAY = "(?:montag|dienstag|mittwoch|donnerstag|freitag|samstag|sonnabend|sonntag)"
_MONTH = "(?:januar|februar|märz|april|mai|juni|juli|august|september|oktober|november|dezember)"
_ARTICLE = r"(?: (?:de[rnms]|die|das|eine?[rnms]?|im|in|zu)){0,2}"

GERMAN = Knowledge(
    numbers=_NUMBERS,
    articles=word_set("der die das den dem des ein eine einen einem einer eines"),
    hedges=word_set("etwa ungefähr circa ca."),
    conjunctions=word_set("und oder sowie"),
    before_verbs=word_set("ich du wir er sie es man"),
    chatter=word_set(
        """hallo hi servus moin tschüss tschüs wiedersehen wiederhören danke dank vielen bitte gerne gern
        ja nein ok okay super prima toll perfekt klar genau entschuldigung leider suche suchen brauche
        benötige hätte möchte würde finden helfen hilfe könnten könntest"""
    ),
    content=word_set("name erste ersten zweite letzte letzten tag tage zeit groß große klein kleine"),
    name_links=word_set("von der am an"),
    endings=tuple((suffix, "") for suffix in ("es", "en", "er", "em", "e")),
    time=pattern(
        rf"(?:halb|viertel (?:vor|nach)) {_HOUR}",
        rf"{_HOUR}(?:[:.]\d\d)? ?uhr",
        CLOCK,
        "mitternacht",
    ),
    date=pattern(
        rf"\d{{1,2}}\. ?{_MONTH}(?: \d{{4}})?",
        rf"(?:(?:nächste|kommende|diese|letzte)[nrm] )?{_WEEKDAY}",
        r"übermorgen|(?<!guten\s)morgen|heute|gestern",
        NUMERIC_DATE,
    ),
    negation=ending(rf"(?:nicht|außer|(?:an)?statt){_ARTICLE}"),
    absence=ending(rf"(?:ohne|keine?[rnms]?){_ARTICLE}"),
    withdrawal=ending(rf"(?:vergiss|(?:vergessen|streichen|entfernen) sie|streiche?|entferne){_ARTICLE}"),
    negator=pattern("nicht|nie|leider|keine?[rnms]?"),
    indifference=pattern(
        r"egal|gleichgültig|unwichtig|beliebige?[rnms]?|irgendwo|überall",
        r"nicht (?:so )?wichtig|keine (?:\w+ )?(?:rolle|präferenz(?:en)?|vorlieben?)",
    ),
    preference=pattern(r"bevorzug\w+|bestimmte?[rnms]?|präferenz(?:en)?|vorlieben?"),
    acceptance=pattern("ja|gerne?|ok|okay|gut|super|prima|perfekt|genau|richtig|stimmt|passt|einverstanden"),
    refusal=pattern(r"^\W*(?:nein|nee)"),
    alternative=pattern(r"andere?[rnms]?|alternativen?|stattdessen|wie (?:wäre|ist) es mit"),
    yes=pattern(r"^\W*(?:ja|jawohl|klar)"),
    no=pattern(r"^\W*(?:nein|nee)"),
    reference=pattern("(?:de[rnm]|die|das)?selben?|gleichen?"),
    request=pattern(
        r"wie (?:lautet|lauten|viel|lange|ist(?! es))|was (?:ist|sind|kostet)|wo|wann|welche[rnms]?",
        r"(?:geben|nennen|sagen) sie mir|ihre|deren",
    ),
)
