"""`KnowledgeModel`: a trained network with its tables and its FAQ, its conversations, and its run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.dialogue import Corpus, Exchange
from dsi_pyro.downstream.common.copying import END, CopyingDecoder, Vocabulary
from dsi_pyro.downstream.common.encoders import recorded_encoder
from dsi_pyro.downstream.common.sequences import padded
from dsi_pyro.downstream.common.storage import restore_network, stored_data, system_run
from dsi_pyro.downstream.knowledge.data import REPLY_WORDS, STATE_WORDS
from dsi_pyro.downstream.knowledge.database import Database
from dsi_pyro.downstream.knowledge.documents import TOPIC_WORDS, Document, topics_of
from dsi_pyro.downstream.knowledge.knowledge_base import KnowledgeBase
from dsi_pyro.downstream.knowledge.network import KnowledgeNetwork, KnowledgeSettings, Read
from dsi_pyro.downstream.knowledge.quoting import quoted
from dsi_pyro.downstream.knowledge.retrieval import ANSWERED, Match
from dsi_pyro.downstream.knowledge.run_format import KNOWLEDGE_MODEL
from dsi_pyro.downstream.knowledge.state import Context, Query, parse_state
from dsi_pyro.downstream.knowledge.tables import Tables, tidy_tables
from dsi_pyro.downstream.knowledge.words import capitalized, joined, usual_forms, with_identifiers_as_typed
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run, write_run
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction, Update
from dsi_pyro.text.encoder import load_encoder
from dsi_pyro.text.languages import load_language

CHUNK_DIALOGUES = 128


class Answer(NamedTuple):
    """What the model makes of one user turn.

    Attributes
    ----------
    text : str or None
        The reply to show. For a turn that drew on a document, it is that document's own answer and any
        question that the network asks next. None if the turn needs a document and none answers it.
    generated : str or None
        The network's words, with the facts that the look-ups have. Any other stays a placeholder, such as
        ``[value]``. They are the `text` of an ordinary turn. They may reverse a document's answer.
    words : tuple of str
        The reply as the network wrote it, with placeholders.
    update, state : dict
        As in a `TurnPrediction`.
    query : Query or None
        The domain, entity and topic, if the turn needs a document.
    nearest : Match or None
        The best document for the query and its score, even if that is too low.
    """

    text: str | None
    generated: str | None
    words: tuple[str, ...]
    update: Update
    state: dict[str, str]
    query: Query | None
    nearest: Match | None

    @property
    def document(self) -> Document | None:
        """The document that the reply drew on."""
        return _answering(self.nearest)

    def to_json(self) -> dict[str, Any]:
        """Return the entry that ``respond`` writes."""
        knowledge = self.document and self.document.id
        query = self.query and self.query._asdict()
        return {"response": self.text, "knowledge": knowledge, "query": query, "state": self.state}


@dataclass(frozen=True, repr=False, eq=False)
class KnowledgeModel:
    """What `train_knowledge` returns.

    Attributes
    ----------
    network : KnowledgeNetwork
    vocabulary : Vocabulary
    forms : mapping of str to str
        The case and spacing of the words that aren't in lower case after a space.
    base : KnowledgeBase
        The FAQ and the tables.
    settings : KnowledgeSettings
    language : str
    learned : frozenset of str
        The `signatures` of the dialogues that it was trained on.
    """

    network: KnowledgeNetwork
    vocabulary: Vocabulary
    forms: Mapping[str, str]
    base: KnowledgeBase
    settings: KnowledgeSettings
    language: str
    learned: frozenset[str]

    def respond(self, corpus: Corpus) -> list[list[Answer]]:
        """Return, for each dialogue, an answer to each user turn. It reads only the text up to that turn."""
        return list(self._answers(corpus, replying=True))

    def predict(self, corpus: Corpus) -> list[DialoguePrediction]:
        """Return the states alone, as `Fit.predict` does."""
        return [
            DialoguePrediction(
                dialogue.id, [TurnPrediction(each.update, each.state) for each in own], dialogue
            )
            for dialogue, own in zip(corpus, self._answers(corpus, replying=False), strict=True)
        ]

    def chat(self) -> Chat:
        """Start a conversation, in which the model hears its own replies."""
        return Chat(self)

    def with_knowledge(
        self, documents: Sequence[Document] | None = None, database: Tables | None = None
    ) -> KnowledgeModel:
        """Return the model with another FAQ or other tables, without training.

        Entities, rows and answers may be new. A domain or a column that training didn't have is never used.
        """
        index, old = self.base.index, self.base.database
        documents = index.documents if documents is None else documents
        topics = topics_of(documents, load_language(self.language).is_content)
        new = old if database is None else Database(tidy_tables(database), old.links, old.sides)
        short_names = self.base.entities.short_names
        return replace(self, base=KnowledgeBase(documents, topics, new, short_names, index.encoder))

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a run, as `Fit.save` does. It holds the FAQ and the tables."""
        index, encoder = self.base.index, self.base.index.encoder
        data = {
            "vocabulary": self.vocabulary.words,
            "forms": self.forms,
            "documents": [d._asdict() | {"topic": topic} for d, topic in index.topics.items()],
            "tables": self.base.database.tables,
            "links": self.base.database.links,
            "sides": self.base.database.sides,
            "short_names": self.base.entities.short_names,
            "encoder": {"name": encoder.name, "layers": encoder.layers, "fingerprint": encoder.fingerprint},
            "settings": asdict(self.settings),
            "language": self.language,
            "learned": sorted(self.learned),
        }
        write_run(system_run(KNOWLEDGE_MODEL, data, model=self.network.stored_weights()), path, overwrite)

    def __repr__(self) -> str:
        documents, tables = len(self.base.index.documents), len(self.base.database.tables)
        return f"KnowledgeModel({documents:,} documents, {tables:,} tables)"

    def _answers(self, corpus: Corpus, replying: bool) -> Iterator[list[Answer]]:
        """Go through dialogues side by side, since each turn needs the state that the last one left."""
        for start in range(0, len(corpus), CHUNK_DIALOGUES):
            exchanges = [dialogue.exchanges() for dialogue in corpus[start : start + CHUNK_DIALOGUES]]
            contexts = [Context() for _ in exchanges]
            answers: list[list[Answer]] = [[] for _ in exchanges]
            for turn in range(max(map(len, exchanges))):
                going = [i for i, own in enumerate(exchanges) if turn < len(own)]
                heard = [contexts[i].hearing(exchanges[i][turn], self.base.entities) for i in going]
                for i, context, answer in zip(going, heard, self.answer(heard, replying), strict=True):
                    contexts[i] = context.updated(answer.update)
                    answers[i].append(answer)
            yield from answers

    @torch.no_grad()
    def answer(self, contexts: Sequence[Context], replying: bool = True) -> list[Answer]:
        """Write the extended state for each context, look it up, and write the reply."""
        network, vocabulary, base = self.network, self.vocabulary, self.base
        sources = [context.words() for context in contexts]
        extensions = list(map(vocabulary.extension, sources))

        def numbers(rows: Sequence[Sequence[str]], end: Sequence[int] = ()) -> Tensor:
            return padded([*vocabulary.encode(*pair), *end] for pair in zip(rows, extensions, strict=True))[0]

        def write(decoder: CopyingDecoder, read: Read, limit: int) -> list[list[str]]:
            rows = decoder.generate(*read, limit).tolist()
            return [vocabulary.decode(*pair) for pair in zip(rows, extensions, strict=True)]

        read = network.encoder(words := numbers(sources))
        states = write(network.state_decoder, read, STATE_WORDS)
        topics = write(network.topic_decoder, read, TOPIC_WORDS) if network.topic_decoder else None
        answers, after = [], []
        for i, context in enumerate(contexts):
            update, query = parse_state(states[i], self._forms_in(context), context.texts)
            query = query._replace(topic=tuple(topics[i])) if query and topics else query
            after.append(context.updated(update))
            nearest = base.nearest(query, after[i]) if query and replying else None
            answers.append(Answer(None, None, (), update, dict(after[i].state), query, nearest))
        if not replying:
            return answers

        shown = [answer.document if self.settings.read_document else None for answer in answers]
        results = list(map(base.results, after, shown))
        extensions = [vocabulary.extension([*a, *b]) for a, b in zip(sources, results, strict=True)]
        known = network.known(words, read, numbers(states, [END]), numbers(results))
        replies = write(network.reply_decoder, known, REPLY_WORDS)
        return list(map(self._with_reply, answers, replies, after))

    def _with_reply(self, answer: Answer, words: list[str], context: Context) -> Answer:
        if answer.query and not answer.document:  # whatever it wrote would be made up
            return answer
        words = [word for word in words if len(word) == 1 or not word.startswith("<")]
        filled = self.base.filled(words, context, answer.document)
        generated = capitalized(joined(filled, self._forms_in(context, answer.document)))
        text = generated = with_identifiers_as_typed(generated, context.texts)
        if answer.document:
            text = quoted(answer.document, generated, load_language(self.language))
        return answer._replace(text=text, generated=generated, words=tuple(words))

    def _forms_in(self, context: Context, document: Document | None = None) -> dict[str, str]:
        """Spell the words of the vocabulary as the agents do, and any others as they were just typed."""
        typed = usual_forms([*context.exchange, document.answer if document else ""])
        return {word: typed[word] for word in self.vocabulary.extension(typed)} | dict(self.forms)


class Chat:
    """One conversation with a `KnowledgeModel`."""

    def __init__(self, model: KnowledgeModel) -> None:
        self._model, self._context, self._reply = model, Context(), ""

    def say(self, text: str) -> Answer:
        """Give the user's next message, and return the answer."""
        context = self._context.hearing(Exchange(self._reply, text), self._model.base.entities)
        (answer,) = self._model.answer([context])
        # After a question that got no reply and brought nothing new, the last reply still awaits its answer.
        if answer.text is not None or answer.update or "user" in context.mentions.values():
            self._context, self._reply = context.updated(answer.update), answer.text or ""
        return answer


def load_knowledge_model(
    path: PathLike, *, encoder: PathLike | None = None, device: Device = None
) -> KnowledgeModel:
    """Read what `KnowledgeModel.save` wrote. `encoder` is the encoder's folder, if it has moved."""
    return from_run(read_run(path, KNOWLEDGE_MODEL), encoder=encoder, device=device)


def from_run(run: Run, *, encoder: PathLike | None = None, device: Device = None) -> KnowledgeModel:
    """Build the knowledge model that a run holds."""
    data = stored_data(run)
    layers, place = data["encoder"]["layers"], choose_device(device)
    _, frozen = recorded_encoder(run, encoder, lambda name: load_encoder(name, layers, place))
    settings, vocabulary = KnowledgeSettings(**data["settings"]), Vocabulary(data["vocabulary"])
    network = restore_network(run, lambda: KnowledgeNetwork(len(vocabulary), settings), device)
    documents = [Document(*(each[field] for field in Document._fields)) for each in data["documents"]]
    topics = [tuple(each["topic"]) for each in data["documents"]]
    database = Database(data["tables"], data["links"], data["sides"])
    base = KnowledgeBase(documents, topics, database, data["short_names"], frozen)
    learned = frozenset(data["learned"])
    return KnowledgeModel(network, vocabulary, data["forms"], base, settings, data["language"], learned)


def _answering(match: Match | None) -> Document | None:
    return match.document if match and match.score >= ANSWERED else None
