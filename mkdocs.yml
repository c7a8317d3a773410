site_name: ketmix
site_description: Optimal compression and Bayesian estimation of quantum states
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
exclude_docs: /site/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/site/docstrings.py]
            docstring_style: null
            filters: ["!^_", "!^(to|from)_record$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: false
            show_bases: false
            show_root_heading: false
            show_root_toc_entry: false
            show_source: false
nav:
  - index.md
  - Compress:
      - compress.md
      - noise.md
      - circuits.md
  - Estimate:
      - plan.md
      - estimate.md
      - process.md
      - shadows.md
      - studies.md
      - migrating.md
  - Run and keep:
      - sweeps.md
      - saved.md
  - Reference:
      - conventions.md
      - formats.md
      - api.md
      - methods.md
      - performance.md
      - papers.md
      - architecture.md
