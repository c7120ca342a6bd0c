# A tag such as v0.3.0 publishes the image and the chart in the repository's own packages.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: ci
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      REGISTRY: ghcr.io
      CHART: deploy/helm/batch-autoscaler
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3

      - name: Package the chart and the manifest
        run: |
          version="${GITHUB_REF_NAME#v}"
          image="$REGISTRY/${GITHUB_REPOSITORY,,}"
          if ! grep --quiet --line-regexp --fixed-strings "version: $version" "$CHART/Chart.yaml"; then
            echo "::error::The tag $GITHUB_REF_NAME is not the version in $CHART/Chart.yaml"
            exit 1
          fi
          sed --in-place -e '/No image is published/d' -e "s|^  repository: .*|  repository: $image|" "$CHART/values.yaml"
          helm package "$CHART" --destination dist
          sed "s|image: .*|image: $image:$version|" deploy/install.yaml > dist/install.yaml
          printf 'VERSION=%s\nIMAGE=%s\n' "$version" "$image" >> "$GITHUB_ENV"

      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"

      - name: Publish the images
        run: |
          for extras in "" sigv4 cloud; do
            docker buildx build --push --platform linux/amd64,linux/arm64 \
              --build-arg "EXTRAS=$extras" \
              --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
              --tag "$IMAGE:$VERSION${extras:+-$extras}" .
          done

      - name: Publish the chart
        run: helm push "dist/batch-autoscaler-$VERSION.tgz" "oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"

      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
