// The records that an import's first rows will become, and the hospitals that it adds.
import {count, listed, valueText, when} from '../core/format.js';
import {label, t} from '../core/language.js';
import {datasetOf, fieldOf, hospitalEntry, hospitalName} from '../core/session.js';
import {h} from '../ui/dom.js';
import {column, table} from '../ui/table.js';
import {aside, card, notice} from '../ui/widgets.js';

const HOSPITALS_SHOWN = 60;
const RESIDENT_ID = '01';

/** The fields that have a place of their own in the table. */
const SHOWN_APART = ['item', 'event', 'time', 'hospital', 'name', 'id_number', 'extra'];
const IN_RESIDENT_ID = ['id_type', 'sex', 'birth_date'];

/**
 * A village from a roster is known by its parent's code, a slash and its own name.
 * @param {string} hospital
 * @returns {string}
 */
function pathText(hospital) {
  const entry = hospitalEntry(hospital);
  if (entry) return entry.trail.map(hospitalName).join(' / ');
  const slash = hospital.lastIndexOf('/');
  return slash < 0
    ? hospital
    : `${pathText(hospital.slice(0, slash))} / ${hospital.slice(slash + 1)}`;
}

/** @param {Row} job */
export function newHospitalsNotice({new_hospitals: added, dry_run}) {
  const total = count(added.length);
  const shown = listed(added.slice(0, HOSPITALS_SHOWN).map(pathText));
  return notice(
    dry_run ? 'warn' : 'info',
    dry_run
      ? t(`将新增 ${total} 个村或机构`, `Villages or hospitals to be added: ${total}`)
      : t(`文件带来 ${total} 个新的村或机构`, `New villages or hospitals: ${total}`),
    h('p', '', shown, added.length > HOSPITALS_SHOWN && '…'),
    dry_run &&
      aside(
        t(
          '请核对名称和上级。撤销导入不会删除它们。',
          'Check their names and parents. Undoing the import will not remove them.',
        ),
      ),
  );
}

/** @param {Row} record @param {string} name */
const textOf = (record, name) => valueText(fieldOf(record.item, name), record[name]);

/** @param {Row} record */
function contents(record) {
  const omitted = [...SHOWN_APART, ...(record.id_type === RESIDENT_ID ? IN_RESIDENT_ID : [])];
  const values = datasetOf(record.item)
    .fields.filter(({name}) => name in record && !omitted.includes(name))
    .map((field) => h('span', '', `${label(field)} ${textOf(record, field.name)}`));
  return [
    h('div', 'values', values),
    record.extra && aside(t('仅保留原文：', 'Kept as text only: ') + textOf(record, 'extra')),
  ];
}

/** A row may give several records, so each is shown with its place. @param {Row[]} rows */
export const previewCard = (rows) =>
  card(
    t('前几条记录', 'The first records'),
    table(
      [
        column(
          t('患者', 'Patient'),
          ({record}) => (record.name ? [record.name, aside(record.id_number)] : record.id_number),
          'main',
        ),
        column(t('记录', 'Record'), ({record}) => [
          h('strong', '', textOf(record, 'event') || label(datasetOf(record.item))),
          aside(when(record.time)),
        ]),
        column(t('内容', 'Contents'), ({record}) => contents(record), 'wide'),
        column(t('机构和位置', 'Hospital and place'), ({record, place}) => [
          pathText(record.hospital),
          aside(place),
        ]),
      ],
      rows,
    ),
  );
