import {compact, duration, h, number, svg} from './dom.js';

const GAP = 15000; // Points this far apart are not joined: nobody was watching between them.

// chart draws [time, value] pairs. A bare one has no axes.
export function chart(series, kind, bare) {
  const end = series.at(-1)?.[0] ?? 0;
  const span = Math.max(end - (series[0]?.[0] ?? 0), 10000);
  const most = Math.max(4, ...series.map(([, value]) => value * 1.1));
  const step = 10 ** Math.floor(Math.log10(most / 2));
  const top = 2 * step * Math.ceil(most / 2 / step);
  const runs = [];
  series.forEach(([at, value], i) => {
    if (i === 0 || at - series[i - 1][0] > GAP) runs.push([]);
    runs.at(-1).push([100 - 100 * (end - at) / span, 100 - 100 * value / top]);
  });
  const plot = svg('svg', {viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': true},
    !bare && svg('path', {class: 'grid', d: 'M0 0H100M0 50H100M0 100H100'}),
    runs.map(run => [
      svg('path', {class: 'area', d: `M${run[0][0]} 100L${run.join('L')}V100Z`}),
      svg('path', {class: 'line', d: `M${run[0]}L${run.join('L')}`}),
    ]));
  if (bare) return h(`div.spark.${kind}`, {}, plot);
  return h(`div.chart.${kind}`, {},
    h('div.y', {}, [top, top / 2, 0].map(n => h('span', {}, compact(n)))), plot,
    h('div.x', {}, h('span', {}, duration(span) + ' ago'), h('span', {}, 'now')));
}

export function bar(share, side) {
  const filled = h('i');
  filled.style[side] = share > 0 ? `max(3px, ${100 * share}%)` : '0';
  return h('span.track', {}, filled);
}

// tiers draws the tiers as columns, shortest first, and other waiting places as rows.
export function tiers(delayed) {
  const most = Math.max(10, ...delayed.map(d => d.count));
  const columns = delayed.filter(d => d.tier_ns).sort((a, b) => a.tier_ns - b.tier_ns);
  if (delayed.length === 0) return h('p.empty', {}, 'Nothing is waiting.');
  return [
    columns.length > 0 && h('div.tiers', {}, columns.map(d => h(d.count ? 'div.tier' : 'div.tier.idle', {title: d.name},
      h('b', {}, compact(d.count)), bar(d.count / most, 'height'), h('span', {}, duration(d.tier_ns / 1e6))))),
    delayed.filter(d => !d.tier_ns).map(d => h('div.place', {}, h('span', {}, d.name), bar(d.count / most, 'width'), h('b', {}, number(d.count)))),
  ];
}
