import type { Labels, MetricSeries, Metrics } from '../../core/metrics.ts';

export const PROMETHEUS_TYPE = 'text/plain; version=0.0.4; charset=utf-8';
const PREFIX = 'edgebridge_';

const escapeHelp = (text: string): string => text.replaceAll('\\', '\\\\').replaceAll('\n', '\\n');

const escapeLabel = (text: string): string => (/[\\\n"]/.test(text) ? escapeHelp(text).replaceAll('"', '\\"') : text);

function formatLabels(labels: Labels): string {
  let text = '';
  for (const name of Object.keys(labels).sort())
    text += `${text ? ',' : '{'}${name}="${escapeLabel(labels[name] ?? '')}"`;
  return text && `${text}}`;
}

const formatValue = (value: number): string =>
  Math.abs(value) === Infinity ? `${value > 0 ? '+' : '-'}Inf` : String(value);

/** Prometheus's text format, in which the series of one name must stand together and none may repeat. */
export function renderMetrics(metrics: Metrics): string {
  const families = new Map<string, { first: MetricSeries; values: Map<string, number> }>();
  for (const series of metrics.collect()) {
    const family = families.get(series.name) ?? { first: series, values: new Map<string, number>() };
    families.set(series.name, family);
    // While a reload drains a part, it and its successor have the same labels. The successor comes later and wins.
    family.values.set(formatLabels(series.labels), series.value);
  }
  const lines: string[] = [];
  for (const [name, { first, values }] of families) {
    lines.push(`# HELP ${PREFIX}${name} ${escapeHelp(first.help)}`, `# TYPE ${PREFIX}${name} ${first.type}`);
    for (const [labels, value] of values) lines.push(`${PREFIX}${name}${labels} ${formatValue(value)}`);
  }
  return `${lines.join('\n')}\n`;
}
