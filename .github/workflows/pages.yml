name: Web book

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

concurrency:
  group: pages
  cancel-in-progress: false

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: python -m pip install torch --index-url https://download.pytorch.org/whl/cpu
      # Editable, so that the Binder and Colab links can follow the checkout's remote and commit.
      - run: python -m pip install -e ".[book]"
      - run: kgtutor build-book build/book
      - uses: actions/upload-pages-artifact@v3
        with:
          path: build/book

  # The only job that may publish runs none of the repository's code.
  deploy:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
