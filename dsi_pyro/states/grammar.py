"""What describing slots needs to know of a language. No word here belongs to a task's domain."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from dsi_pyro.text.languages import Language
from dsi_pyro.text.languages.knowledge import NOTHING, pattern, word_set

SHORTEST_STEM, LONGEST_ENDING = 4, 3


@dataclass(frozen=True)
class Grammar:
    """The defaults serve a language that has no entry here. Its general words are then English.

    Attributes
    ----------
    asking : re.Pattern
        Marks a sentence that asks for something, with or without a question mark.
    open_question : re.Pattern
        Marks a sentence that yes or no can't answer. With no entry, any sentence may be one.
    proposing : re.Pattern
        Marks a sentence that proposes a next step, and so asks for no detail, unless it is open too.
    done : re.Pattern
        Says that something has been booked, bought or changed.
    determiners : frozenset of str
        A noun phrase follows them.
    before_verbs : frozenset of str
        A verb or a predicate follows them.
    before_infinitives : frozenset of str
        A preposition after them leads to a verb, as in "would like to".
    interrogatives : frozenset of str
        What a question is about follows them.
    before_values, after_values : frozenset of str
        They may stand between a value and its label, as in "my town is ..." and "... is my town".
    of : str
        Joins two nouns, as in "date of birth".
    classifiers : frozenset of str
        As in "which kind of ...".
    attributes : frozenset of str
        Nouns that label values in any domain, and so need less evidence.
    vague : frozenset of str
        Words that name nothing.
    roles : mapping of str to str
        Prepositions, and what a name after each is.
    bounds : mapping of str to str
        Prepositions, and which end of a period a time or a date after each is.
    general : mapping of str to str
        Its words for the kinds of value, if they aren't English.
    calendar : mapping of str to frozenset of str
        For times and dates, the nouns that a label must have.
    counting : str
        Makes a name of what is counted.
    participles : tuple of str
    gerund, plural : str
        Their endings.
    space : str
        What parts the words of a name.
    """

    asking: re.Pattern[str] = NOTHING
    open_question: re.Pattern[str] = re.compile("")
    proposing: re.Pattern[str] = NOTHING
    done: re.Pattern[str] = NOTHING
    determiners: frozenset[str] = frozenset()
    before_verbs: frozenset[str] = frozenset()
    before_infinitives: frozenset[str] = frozenset()
    interrogatives: frozenset[str] = frozenset()
    before_values: frozenset[str] = word_set(": - = ' \"")
    after_values: frozenset[str] = word_set("- ' \"")
    of: str = ""
    classifiers: frozenset[str] = frozenset()
    attributes: frozenset[str] = frozenset()
    vague: frozenset[str] = frozenset()
    roles: Mapping[str, str] = field(default_factory=dict)
    bounds: Mapping[str, str] = field(default_factory=dict)
    general: Mapping[str, str] = field(default_factory=dict)
    calendar: Mapping[str, frozenset[str]] = field(default_factory=dict)
    counting: str = "{}"
    participles: tuple[str, ...] = ()
    gerund: str = ""
    plural: str = ""
    space: str = " "

    def word(self, english: str) -> str:
        """Return its word for a kind of value."""
        return self.general.get(english, english)

    def asks_no_detail(self, sentence: str) -> bool:
        """Tell whether a sentence only proposes a step or reports one, as "Shall I go ahead?" does."""
        is_a_step = self.proposing.search(sentence) or self.done.search(sentence)
        return bool(is_a_step and not self.open_question.search(sentence))


_ENGLISH = Grammar(
    asking=pattern(
        "(?:what|which|where|when|who|how)(?!.*[.!]$)|^(?:what|which|where|when|who|how)",
        "please|tell me|let me know|need (?:your|to know)",
        "(?:can|could|may|would|will|do|did|are) (?:i|you)",
    ),
    open_question=pattern(
        "(?:what|how)(?! (?:about|else|(?:can|may) i (?:help|assist|do)|does (?:that|this|it) sound))",
        "which|where|when|who|whom|whose",
        "tell me|let me know|provide|describe|specify|need (?:your|to know)",
        "(?:can|could|may) i (?:have|get|ask)",
    ),
    proposing=pattern(
        "(?:would you like|do you (?:want|wish|need)) (?:me )?to(?!.* (?:or|certain|particular|specific) )",
        "(?:shall|should) i|(?:can|may) i (?:help|assist|do|book|reserve|go ahead|proceed)",
        "(?:anything|something|what) (?:else|more)|(?:that|this) (?:be )?all|more (?:information|help)",
        "(?:how|what) about|sounds?|confirm(?! your)|is (?:that|this|it) (?:all )?(?:correct|right|ok|okay)",
    ),
    done=pattern(
        r"(?:has|have|\w+'(?:s|ve)|was|were|is|are|i|we)(?: (?:been|now|all|just|successfully))* "
        "(?:booked|reserved|confirmed|scheduled|ordered|placed|purchased|bought|paid|transferred|sent|submitted|filed|made"
        "|cancell?ed|updated|changed|processed|completed?|successful)",
        "successfully|will be ready",
    ),
    determiners=word_set("the a an my your our their his her its what which any another many much per whose"),
    before_verbs=word_set(
        "i you we they he she it that who to be 'm am are 're is will 'll would should can please"
    ),
    before_infinitives=word_set("like love want wish need have able place places somewhere"),
    interrogatives=word_set("what which"),
    before_values=Grammar.before_values
    | word_set("is are was be will would should 's of as the a an called named no ."),
    after_values=Grammar.after_values | word_set("is as my your"),
    of="of",
    classifiers=word_set("type types kind kinds sort sorts"),
    attributes=word_set(
        "name number type kind sort address amount code id time date day location area category"
    ),
    vague=word_set(
        "right now today week thing way preference preferences mind particular specific side near nearby"
    ),
    roles={"from": "origin", "to": "destination", "in": "location", "near": "location"},
    bounds={"from": "start", "starting": "start", "until": "end", "till": "end", "to": "end"},
    calendar={"time": word_set("time hour"), "date": word_set("date day")},
    counting="number of {}",
    participles=("ing", "ed"),
    gerund="ing",
    plural="s",
)
_CHINESE = Grammar(
    asking=pattern("请问|请提供|请告诉|(?:吗|什么|哪|多少|几)(?!.*[。！]$)"),
    done=pattern(
        "已(?:经)?(?:为您|帮您)?(?:成功)?(?:预订|预约|下单|购买|提交|取消|办理)|(?:预订|预约|下单|支付|办理)成功"
    ),
    before_values=word_set("： : - 是 为 在 有 要 要是 最好 大概"),
    after_values=word_set("的 这个 这家 这"),
    attributes=word_set("名称 名字 类型 地址 时间 日期 号码 编号"),
    roles={"从": "origin", "到": "destination", "去": "destination"},
    general={
        **{
            "name": "名称",
            "type": "类型",
            "number": "数量",
            "amount": "数额",
            "code": "编号",
            "time": "时间",
        },
        **{"date": "日期", "address": "地址", "details": "详情", "answer": "答复"},
        **{"origin": "出发地", "destination": "目的地"},
    },
    space="",
)


def grammar_of(language: Language) -> Grammar:
    """Return a language's entry, or else what its general knowledge gives."""
    known = language.knowledge
    plain = Grammar(
        determiners=known.articles,
        before_verbs=known.before_verbs,
        before_values=Grammar.before_values | known.articles,
    )
    return {"en": _ENGLISH, "zh": _CHINESE}.get(language.code, plain)


def alike(word: str, other: str) -> bool:
    """Tell whether two words may be forms of one: they share a stem, and differ only in short endings."""
    stem = next(i for i, (a, b) in enumerate(zip(f"{word}\0", f"{other}\n", strict=False)) if a != b)
    shorter, longer = sorted((len(word), len(other)))
    return word == other or (stem >= max(SHORTEST_STEM, shorter - 2) and longer <= stem + LONGEST_ENDING)
