// One stored record as its paper form, with its versions, and the ways to correct or void it.
import {get, send, withoutIdNumbers} from '../core/api.js';
import {dotted, NOTHING, valueText, when} from '../core/format.js';
import {label, t} from '../core/language.js';
import {href, redraw} from '../core/router.js';
import {datasetOf, hasRole, session} from '../core/session.js';
import {criticalWarning} from '../form/critical.js';
import {paper} from '../form/paper.js';
import {ask} from '../ui/actions.js';
import {h} from '../ui/dom.js';
import {
  aside,
  badge,
  button,
  card,
  heading,
  input,
  labelled,
  link,
  notice,
  printButton,
} from '../ui/widgets.js';
import {restoreButton} from './restore.js';
import {patientName} from './summary.js';

/** @param {Dataset} dataset @param {Row} before @param {Row} after */
const differences = (dataset, before, after) =>
  dataset.fields
    .filter(({name}) => JSON.stringify(before[name]) !== JSON.stringify(after[name]))
    .map((field) =>
      h(
        'p',
        '',
        label(field),
        t('：', ': '),
        h('del', '', valueText(field, before[field.name]) || NOTHING),
        ' → ',
        h('ins', '', valueText(field, after[field.name]) || NOTHING),
      ),
    );

/** @param {Dataset} dataset @param {Row[]} versions oldest first @param {boolean} mayRestore */
function versionList(dataset, versions, mayRestore) {
  const current = versions[versions.length - 1];
  const entries = versions.map((version, i) => {
    const before = versions
      .slice(0, i)
      .filter(({voided}) => !voided)
      .at(-1);
    return h(
      'li',
      '',
      h('b', '', t(`第 ${version.version} 版`, `Version ${version.version}`)),
      ' ',
      version.voided && badge('bad', t('作废', 'Voided')),
      aside(dotted(when(version.written), version.author, version.written_from)),
      version.reason && h('p', '', t('原因：', 'Reason: '), version.reason),
      before && !version.voided && differences(dataset, before, version),
      version.moved_from &&
        link(
          t('由另一条记录更正而来', 'Corrected from another record'),
          href(`record/${version.moved_from}`),
        ),
      version.moved_to &&
        link(
          t('已更正为另一条记录', 'Corrected into another record'),
          href(`record/${version.moved_to}`),
        ),
      mayRestore &&
        !version.voided &&
        version !== current &&
        !current.moved_to &&
        h('div', 'actions', restoreButton(version, current)),
    );
  });
  return h('ol', 'versions', entries.reverse());
}

/** @param {Row} record */
const askToVoid = ({id, version}) =>
  ask(
    t('作废记录', 'Void the record'),
    [
      h(
        'p',
        '',
        t(
          '作废后不再计入历史和统计，各版本仍会保留。',
          'It leaves the history and the reports. Its versions are kept.',
        ),
      ),
      labelled(t('原因', 'Reason'), input({name: 'reason', required: true})),
    ],
    ({reason = ''}) =>
      send('DELETE', `/v1/records/${id}`, {
        version,
        params: {reason: withoutIdNumbers(reason)},
      }).then(redraw),
  );

/** @param {Place} place */
export async function recordPage({part: id}) {
  /** @type {Row[]} */
  const versions = (await get(`/v1/records/${id}/versions`, {written_from: hasRole('admin')}))
    .versions;
  const isVoided = versions[versions.length - 1].voided;
  const record = versions.filter(({voided}) => !voided).at(-1) ?? versions[0];
  const dataset = datasetOf(record.item);
  const isOwn =
    hasRole('admin') || session.hospitals.some(({hospital}) => hospital === record.hospital);
  const mayRestore = isOwn && !hasRole('analyst');
  const mayChange = !isVoided && mayRestore;
  const title = heading(
    label(dataset),
    [link(patientName(record), href(`patient/${record.patient}`)), ` · ${when(record.time)}`],
    mayChange &&
      record.item !== 'attachment' &&
      link(t('更正', 'Correct'), href(`correct/${id}`), 'button'),
    mayChange && button(t('作废', 'Void'), () => askToVoid(record)),
    printButton(),
  );
  return [
    h('div', 'screen-only', title, !isVoided && criticalWarning(record)),
    isVoided && notice('bad', t('这条记录已作废', 'This record has been voided')),
    h(
      'div',
      'columns lopsided',
      card(null, paper(dataset, record)),
      h(
        'div',
        'screen-only',
        card(t('版本', 'Versions'), versionList(dataset, versions, mayRestore)),
      ),
    ),
  ];
}
