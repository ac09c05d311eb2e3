site_name: dsi-pyro
site_dir: build/site
use_directory_urls: false  # so that the pages open from a disk
strict: true

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another site

nav:
  - README.md
  - Induction:
      - own-logs.md
      - terms.md
      - priors.md
      - state.md
      - states.md
      - checks.md
      - plots.md
      - estimates.md
      - labels.md
      - state-labels.md
      - report.md
      - exports.md
  - Other models:
      - hmm.md
      - models.md
      - own-model.md
  - Reference:
      - evaluation.md
      - results.md
      - commands.md
      - formats.md
      - features.md
      - scale.md
      - runs.md
      - privacy.md
      - development.md
      - CHANGELOG.md
  - Downstream systems:
      - sumbt.md
      - schema-guided.md
      - intents.md
      - rewriting.md
      - space.md
      - bot.md
      - responses.md
      - knowledge.md
      - tone.md
      - persona.md
      - systems.md
  - API:
      - API/dsi_pyro.md
      - API/dsi_pyro.corpus.md
      - API/dsi_pyro.models.md
      - API/dsi_pyro.models.abilities.md
      - API/dsi_pyro.models.priors.md
      - API/dsi_pyro.models.occupancy.md
      - API/dsi_pyro.inference.md
      - API/dsi_pyro.states.label_sheet.md
      - API/dsi_pyro.states.reader.md
      - API/dsi_pyro.states.registry.md
      - API/dsi_pyro.evaluation.md
      - API/dsi_pyro.evaluation.baselines.md
      - API/dsi_pyro.evaluation.tagger.md
      - API/dsi_pyro.diagnostics.md
      - API/dsi_pyro.diagnostics.plots.md
      - API/dsi_pyro.estimates.md
      - API/dsi_pyro.downstream.md
      - API/dsi_pyro.training.md

hooks:
  - scripts/site_pages.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

validation:
  omitted_files: warn
  absolute_links: warn
  anchors: warn
  unrecognized_links: warn
