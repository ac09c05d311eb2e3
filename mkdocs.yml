site_name: dsi-pyro
site_dir: build/site
use_directory_urls: false  # so that the pages open from a disk
strict: true

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another site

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
  absolute_links: warn
  anchors: warn
  unrecognized_links: warn
