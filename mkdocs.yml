site_name: symrepl
site_dir: dist/site
strict: true
theme: {name: readthedocs, highlightjs: false, navigation_depth: 2}  # The highlighter would come from another host.
hooks: [scripts/site_hooks.py]
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
nav:
  - index.md
  - Tutorial: [tutorial.md]
  - Guides:
      - recording.md
      - checks.md
      - replay.md
      - debugging.md
      - viewer.md
      - diagnosis.md
      - counterfactual.md
      - repair.md
      - testing.md
      - compare.md
      - state.md
      - conversations.md
      - browser.md
      - running.md
      - insights.md
      - context.md
      - patcher.md
      - costs.md
      - production.md
      - sandbox.md
      - sharing.md
      - trace-formats.md
      - export.md
      - mcp.md
      - adapters.md
      - development.md
  - Reference:
      - reference.md
      - python.md
      - settings.md
      - json.md
      - conventions.md
      - frameworks.md
      - providers.md
      - bundle-format.md
      - performance.md
      - repair-study.md
      - datasets.md
      - comparison.md
      - changelog.md
  - Ideas: [ideas.md]
