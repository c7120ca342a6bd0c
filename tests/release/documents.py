"""Version 1 policies and configs, and the ways in which people save them. Only ever add to these."""

import codecs
import json
import re
import textwrap

import yaml

_LEAST = """\
target: {kind: Job, name: work}
queue: {depth: depth}
goal: {itemsPerWorker: 1}
max: 5
"""
_EVERY_FIELD = """\
# Größe: 日本語
version: 1
target:
  apiVersion: batch/v1
  kind: Job
  selector: app=render,tier in (a,b),!legacy,team,zone!=x,size notin (s)
  elastic: true
queue:
  depth: sum by (queue) (ready{vhost="größe 😀"})
  inFlight: sum by (queue, pod) (busy)
  throughput: sum by (queue) (rate(done_total[2m]))
  source: mimir
  seriesLabel: queue
  targetLabel: example.com/queue
  onMissingSeries: zero
  heartbeat: up{job="rabbitmq"}
  maxAge: 2m
  lag: 30s
goal:
  maxWait: 1m30s
  percentile: 95
worker:
  lifetime: long-lived
  concurrency: 4
  itemDuration: 45s
  startup: 20s
min: 1
max: 50
interval: 10s
tolerance: 5%
scaleUp:
  stabilize: 15s
  maxPerMinute: 50%
scaleDown:
  stabilize: 5m
  maxPerMinute: 10
  mode: immediate
fallback:
  after: 10m
  workers: 3
schedule:
  - cron: 0 8 * * mon-fri
    duration: 10h
    timezone: America/New_York
    min: 4
    max: 60
  - cron: "@daily"
    duration: 1h
    max: 2
budget:
  name: gpus
  cost: 0.5
  priority: -2
  weight: 2.5
dryRun: true
"""
_SEVERAL_QUEUES = """\
version: 1
target: {kind: CronJob, name: render, launch: true}
queues:
  - name: urgent
    depth: sum(ready{queue="größe"})
    inFlight: sum by (pod) (busy{queue="größe"})
    throughput: sum(rate(done_total[2m]))
    source: mimir
    onMissingSeries: zero
    heartbeat: up{job="rabbitmq"}
    maxAge: 2m
    lag: 30s
    goal:
      maxWait: 2m
      percentile: 95
  - name: bulk
    depth: sum(ready{queue="bulk"})
    goal:
      itemsPerWorker: 20
combine: max
spare: 2
max: 50
schedule:
  - cron: 0 22 * * fri
    end: 0 6 * * mon
    timezone: America/New_York
    max: 5
budget:
  name: gpus
  cost: 2
"""


def _least_with(**lines):
    fields = dict(line.split(": ", 1) for line in _LEAST.splitlines()) | lines
    return "".join(f"{key}: {value}\n" for key, value in fields.items() if value is not None)


POLICIES = {
    "the least": _LEAST,
    "every field": _EVERY_FIELD,
    "a wait": _least_with(goal="{maxWait: 2m, percentile: p99.9}"),
    "a deadline without a queue": _least_with(goal="{finishWithin: 2h, margin: 0.25}", queue=None),
    "a time of day": _least_with(goal="{finishBy: {time: 06:00, timezone: Europe/Berlin}, margin: 20%}"),
    "a time of day, spoken": _least_with(goal="{finishBy: {time: 6:30 PM}}", target="{kind: cj, name: n}"),
    "a Deployment": _least_with(target="{kind: deploy, name: web}", queue="{depth: d, inFlight: busy}"),
    "a plural": _least_with(target="{kind: statefulsets.apps, name: a.b}", scaleDown="{mode: Immediate}"),
    "a custom kind": _least_with(
        target="{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: x}", scaleDown="{mode: immediate}"
    ),
    "drain, one item": _least_with(scaleDown="{mode: drain}", worker="{lifetime: one_item}"),
    "idle": _least_with(scaleDown="{mode: idle}", queue="{depth: d, inFlight: b, onMissingSeries: hold}"),
    "durations": _least_with(
        interval="7", scaleUp="{stabilize: 1500ms}", scaleDown="{stabilize: 1 day 2 hours}"
    ),
    "quoted values": _least_with(max='"1_000"', min="'2'", dryRun='"yes"', version='"1"', tolerance='"0"'),
    "the largest size": _least_with(max="2147483647", goal="{itemsPerWorker: 0.25}"),
    "words that YAML 1.1 converts": _least_with(target="{kind: Job, selector: on=no}", max="010"),
    "keys without values": _least_with(min="", worker="", budget="null", fallback="~"),
    "anchors": "x-slow: &slow {stabilize: 10m}\n" + _least_with(scaleUp="*slow", scaleDown="{<<: *slow}"),
    "a query over lines": _least_with(queue="\n  depth: |\n    sum(a) # ready\n      + sum(b)"),
    "a folded query": _least_with(queue="\n  depth: >-\n    sum(a)\n    + sum(b)"),
    "a cron with ?": _least_with(schedule='[{cron: "0  8 ? * 1", duration: 1w, timezone: utc, min: 1}]'),
    "several queues": _SEVERAL_QUEUES,
    "launching": _least_with(target="{kind: CronJob, name: render, launch: true}"),
    "launching long-lived workers": _least_with(
        target="{kind: cj, selector: team=a, launch: yes}", worker="{lifetime: long-lived}", spare='"1"'
    ),
    "queues for each target": _least_with(
        target="{kind: Job, selector: app=import}",
        queue=None,
        goal=None,
        queues="""
  - {name: a, depth: a, seriesLabel: queue, targetLabel: example.com/queue, goal: {itemsPerWorker: 1}}
  - {name: b, depth: b, seriesLabel: topic, targetLabel: example.com/queue, goal: {itemsPerWorker: 2}}""",
    ),
    "a window that a macro ends": _least_with(schedule='[{cron: "0 18 * * *", end: "@daily", min: 1}]'),
}

CONFIGS = {
    "the least": "sources: {default: {url: 'http://prometheus:9090'}}\n",
    "only a budget": "budgets: {gpus: {limit: 0.5, namespaces: [a, b-*]}}\n",
    "lists as text": "sources: {a: {url: 'http://u:p@a', namespaces: 'a,b', maxResponseBytes: 2MB}}\n",
    "every field": """\
# Größe
version: 1
sources:
  default:
    url: http://prometheus-operated.monitoring:9090
  mimir:
    url: https://mimir.example.com/prometheus
    bearerTokenFile: /var/run/secrets/mimir/token
    headers:
      X-Scope-OrgID: research
    params:
      partial_response: "false"
      match: [a, b]
    proxyUrl: http://proxy.example.com:3128
    timeout: 30s
    maxResponseBytes: 1Mi
    maxSeries: 100
    namespaces: [training, research-*]
    tls:
      caFile: /tls/ca.pem
      certFile: /tls/cert.pem
      keyFile: key.pem
  basic:
    url: https://basic.example.com
    basicAuth:
      username: me
      password: " pässword: #1"
  filed:
    url: https://filed.example.com
    basicAuth:
      username: me
      passwordFile: secrets/password
    namespaces: []
  aws:
    url: https://aps.example.com/workspaces/ws-1
    sigv4:
      region: eu-west-1
      service: other
budgets:
  gpus:
    limit: 64
    namespaces:
      training:
        maxPriority: 10
        maxWeight: 4
      research-*: {}
""",
    "tokens and a namespace's limit": """\
version: 1
sources:
  client:
    url: https://client.example.com
    oauth2:
      tokenUrl: https://issuer.example.com/token
      clientId: autoscaler
      clientSecretFile: /var/run/secrets/oauth2/secret
      secretInForm: true
      scopes: [metrics.read, openid]
      params:
        audience: prometheus
      caFile: /tls/issuer.pem
  inline:
    url: https://inline.example.com
    oauth2:
      tokenUrl: https://issuer.example.com/token
      clientId: "0123"
      clientSecret: "sécret: #1"
  google:
    url: https://google.example.com
    google:
  scoped:
    url: https://scoped.example.com
    google:
      scope: https://scopes.example.com/monitoring
  azure:
    url: https://azure.example.com
    azure: {}
  sovereign:
    url: https://sovereign.example.com
    azure:
      scope: https://scopes.example.com/.default
      clientId: client-1
      tenantId: tenant-1
budgets:
  gpus:
    limit: 64
    namespaces:
      training:
        limit: 16.5
""",
}

# For `import`.
HPA = """\
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  metrics:
    - type: External
      external: {metric: {name: depth}, target: {type: AverageValue, averageValue: "10"}}
"""


def _pasted(text):
    return re.sub(r"(?m)^ +", lambda indent: "\u00a0" * len(indent[0]), text)


def _as_json(text, **options):
    return json.dumps(yaml.safe_load(text), **options)


# Each turns a clean text into bytes that mean the same.
SAVED = {
    "UTF-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16 LE with a mark": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "UTF-16 BE with a mark": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-16 LE": lambda text: text.encode("utf-16-le"),
    "UTF-16 BE": lambda text: text.encode("utf-16-be"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "a DOS end of file": lambda text: text.encode() + b"\x1a",
    "no last newline": lambda text: text.rstrip().encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "document markers": lambda text: f"---\n{text}...\n".encode(),
    "indented as a whole": lambda text: textwrap.indent(text, "    ").encode(),
    "joined files with marks": lambda text: "# one\n".encode("utf-8-sig") + text.encode("utf-8-sig"),
    "pasted indentation": lambda text: _pasted(text).encode(),
    "mixed pasted indentation": lambda text: text.replace("\n  ", "\n\u00a0 ").encode(),
    "pasted after keys": lambda text: re.sub(r"(?m)^([- ]*[-\w]+:) ", "\\1\u00a0", text).encode(),
    "JSON": lambda text: _as_json(text, ensure_ascii=False).encode(),
    "JSON with tabs and escapes": lambda text: _as_json(text, indent="\t").encode(),
}
