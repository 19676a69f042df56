use serde_json::json;

use super::position::{Position, Stage};
use super::*;

fn parameters(template: &Json, sources: &[&str], problems: &mut Problems) -> Parameters {
    Parameters::read(template, &Vec::from_iter(sources.iter().map(|source| source.to_string())), problems)
}

/// The value of `json` as a resource's property, with what it rests on, or the fault.
fn value_in(template: &Json, sources: &[&str], json: Json) -> Result<(Json, Vec<String>), String> {
    let mut problems = Problems::default();
    let given = parameters(template, sources, &mut problems);
    assert_eq!(problems.errors, []);
    let assumptions = Assumptions::default();
    let mut evaluator = Evaluator::new(template, &given, &assumptions, &mut problems);
    match evaluator.value(&json, &Position::new("here".into(), Stage::Late)) {
        Ok(value) => Ok(((*value.json).clone(), value.unknowns().into_iter().collect())),
        Err(fault) => Err(format!("{}: {}", fault.place, fault.cause)),
    }
}

fn value(text: &str) -> Result<Json, String> {
    Ok(value_in(&json!({}), &[], text.into())?.0)
}

fn deploy(mut template: Json, sources: &[&str]) -> (Option<Deployment>, Problems) {
    template.as_object_mut().unwrap().entry("resources").or_insert(json!([]));
    let mut problems = Problems::default();
    let given = parameters(&template, sources, &mut problems);
    (evaluate(&template, &given, &Assumptions::default(), &mut problems), problems)
}

fn errors(template: Json, sources: &[&str]) -> Vec<String> {
    deploy(template, sources).1.errors.iter().map(ToString::to_string).collect()
}

#[track_caller]
fn assert_one_error(template: Json, sources: &[&str], part: &str) {
    let errors = errors(template, sources);
    assert!(matches!(&errors[..], [error] if error.contains(part)), "{part}: {errors:?}");
}

#[test]
fn expressions_have_arms_values() {
    for (text, expected) in [
        ("[[a]", json!("[a]")),
        ("[[a] b", json!("[[a] b")),
        ("[a] b", json!("[a] b")),
        ("[ CONCAT ( 'it''s',\n -1, true(), '''' ) ]", json!("it's-1True'")),
        ("[concat(createArray(1), array(2))]", json!([1, 2])),
        ("[if(true(), 'a', div(1, 0))]", json!("a")),
        ("[and(false(), div(1, 0))]", json!(false)),
        ("[or(false(), not(false()), div(1, 0))]", json!(true)),
        ("[createArray(div(-7, 2), mod(-7, 2), mul(sub(1, 3), add(1, 1)))]", json!([-3, -1, -4])),
        (
            "[createArray(min(3, 1), max(range(2, 3)), int(' 08'), bool('TRUE'), bool(0))]",
            json!([1, 4, 8, true, false]),
        ),
        ("[createArray(less('a', 'B'), greater('A', 'a'), lessOrEquals(2, 2))]", json!([true, true, true])),
        ("[createArray(equals('a', 'A'), contains('ab', 'B'), startsWith('ab', 'A'))]", json!([false, false, true])),
        ("[createArray(indexOf('éabAB', 'AB'), lastIndexOf('abAB', 'ab'), indexOf('a', 'b'))]", json!([1, 2, -1])),
        ("[createArray(take('éa', 1), skip('éa', 1), take('a', 9), skip('a', -1))]", json!(["é", "a", "a", "a"])),
        ("[createArray(first('éa'), last(createArray(1, 2)), first(createArray()))]", json!(["é", 2, null])),
        (
            "[createArray(substring('éabc', 1, 2), padLeft(7, 3, '0'), replace('aA', 'a', ''))]",
            json!(["ab", "007", "A"]),
        ),
        ("[split('a,b;;c', createArray(',', ';'))]", json!(["a", "b", "", "c"])),
        ("[format('{{{1}}}-{0:D3}-{2}', 7, 'a', join(createArray('b', 'c'), '+'))]", json!("{a}-007-b+c")),
        ("[string(createObject('a', createArray('b', null(), false())))]", json!(r#"{"a":["b",null,false]}"#)),
        ("[json('{''a'': [{\"Key\": 1}]}').A[0]['key']]", json!(1)),
        ("[createArray(base64('é'), base64ToJson('WzFd'), dataUriToString(dataUri('a')))]", json!(["w6k=", [1], "a"])),
        ("[uri('https://a.test/b/c.json', uriComponent('d e/'))]", json!("https://a.test/b/d%20e%2F")),
        ("[union(json('{\"a\":{\"b\":1}}'), json('{\"a\":{\"c\":2}}'))]", json!({"a": {"b": 1, "c": 2}})),
        (
            "[createArray(union(range(1, 2), range(2, 2)), intersection(range(1, 2), range(2, 2)))]",
            json!([[1, 2, 3], [2]]),
        ),
        ("[createArray(empty(null()), coalesce(null(), ''), tryGet(range(0, 1), 5, 'a'))]", json!([true, "", null])),
        ("[items(createObject('b', 1, 'A', 2))[0]]", json!({"key": "A", "value": 2})),
        (
            "[resourceId('s', 'g', 'A.B/c/d/', 'e', 'f')]",
            json!("/subscriptions/s/resourceGroups/g/providers/A.B/c/e/d/f"),
        ),
    ] {
        assert_eq!(value(text), Ok(expected), "{text}");
    }
}

#[test]
fn a_broken_expression_is_refused_with_its_cause_and_without_its_text() {
    for (text, cause) in [
        ("[concat('hidden' 'b')]", "`,` or `)` at character 18"),
        ("[concat('hidden)]", "closing quote"),
        ("[concat('a') 'hidden']", "the end"),
        ("[]", "a value"),
        ("[filter('hidden')]", "filter() is not a function that nodeboot can evaluate"),
        ("[own.name('hidden')]", "own.name() is not a function"),
        ("[toLower('hidden', 1)]", "it takes 1, but got 2"),
        ("[int('hidden')]", "needs an integer"),
        ("[if('hidden', 1, 2)]", "needs a boolean"),
        ("[concat('hidden', range(0, 1))]", "argument 2"),
        ("[substring('hidden', 4, 3)]", "past the end"),
        ("[format('hidden {0:N0}', 1)]", "cannot evaluate"),
        ("[div(1, 0)]", "zero"),
        ("[split('hidden', ',')[1]]", "no item 1"),
        ("[createObject('name', 'hidden').nane]", "did you mean name?"),
        ("[copyIndex()]", "not inside a resource's copy loop"),
        ("[utcNow()]", "only in a parameter's default"),
        ("[padLeft('hidden', 9999999999)]", "larger than ARM allows"),
    ] {
        let error = value(text).unwrap_err();
        assert!(error.starts_with("here: ") && error.contains(cause) && !error.contains("hidden"), "{text}: {error}");
    }
}

#[test]
fn loops_make_variables_and_properties_and_keys_are_evaluated() {
    let template = json!({"variables": {
        "copy": [{"name": "Top", "count": 2, "input": "[copyIndex('top', 5)]"}],
        "inner": {"copy": [{"name": "list", "count": "[length(variables('top'))]", "input": {"i": "[copyIndex('list')]"}}]},
    }});
    let (json, _) =
        value_in(&template, &[], json!({"[concat('k')]": ["[variables('top')]", "[variables('INNER')]"]})).unwrap();
    assert_eq!(json, json!({"k": [[5, 6], {"list": [{"i": 0}, {"i": 1}]}]}));
}

#[test]
fn a_value_rests_only_on_the_unknowns_that_went_into_it() {
    let template =
        json!({"variables": {"both": ["[resourceGroup().location]", "local"], "own": {"a": "[subscription()]"}}});
    let unknowns = |text: &str| value_in(&template, &[], text.into()).unwrap().1;
    assert_eq!(unknowns("[variables('both')[1]]"), [""; 0]);
    assert_eq!(unknowns("[base64(variables('both')[0])]"), ["resourceGroup().location"]);
    assert_eq!(unknowns("[variables('own').a.tenantId]"), ["subscription().tenantId"]);
    assert_eq!(unknowns("[if(empty(variables('both')[0]), 'a', 'b')]"), ["resourceGroup().location"]);
    assert_eq!(unknowns("[listKeys(resourceId('A.B/c', 'd'), '1').keys[0].value]"), ["listKeys('d').keys[0].value"]);
    assert_eq!(unknowns("[uniqueString('a')]"), ["uniqueString()"]);
}

#[test]
fn a_fault_that_a_stand_in_may_have_caused_is_a_warning() {
    for text in ["[split(reference('a').id, '/')[4]]", "[if(reference('a').on, 1, 2)]", "[int(reference('a').port)]"] {
        let (deployment, problems) = deploy(json!({"outputs": {"a": {"value": text}}}), &[]);
        assert!(deployment.is_some(), "{text}");
        assert!(problems.warnings[0].message.contains("reference('a')"), "{text}");
    }
}

#[test]
fn every_broken_definition_is_named_once_even_if_nothing_uses_it() {
    let variables = json!({"a": "[variables('b')]", "b": {"c": "[variables('a')]"}, "d": "[reference('x')]", "e": "[variables('d')]"});
    let expected = [
        "variables.a: has a circular definition that refers back to itself",
        "variables.d: reference() is allowed only in a resource's properties and in outputs",
    ];
    assert_eq!(errors(json!({"variables": variables}), &[]), expected);
}

#[test]
fn work_depth_and_size_are_bounded() {
    let chain = |count: usize, link: fn(String) -> Json| {
        let mut variables = json!({format!("v{count}"): "x"});
        for index in 0..count {
            variables[format!("v{index}")] = link(format!("variables('v{}')", index + 1));
        }
        errors(json!({"variables": variables}), &[]).join("\n")
    };
    assert!(chain(60, |next| json!(format!("[concat({next}, {next})]"))).contains("ARM allows"));
    assert!(chain(60, |next| json!([format!("[{next}]"), format!("[{next}]")])).contains("ARM allows"));
    assert!(chain(500, |next| json!(format!("[{next}]"))).contains("levels"));
    assert!(chain(513, |_| json!(1)).contains("ARM allows at most 512"));
    assert!(value(&format!("[{}1{}]", "not(".repeat(999), ")".repeat(999))).unwrap_err().contains("nested"));
    assert!(value(&format!("['{}']", "a".repeat(81_919))).unwrap_err().contains("81920"));

    let busy = json!({"copy": [{"name": "a", "count": 800, "input": "[length(padLeft('', 3000000))]"}]});
    assert_one_error(json!({"variables": busy}), &[], "too complex");
    let many = |name: &str| json!({"type": "A.B/c", "name": format!("[concat('{name}', copyIndex())]"), "copy": {"count": 401}});
    assert_one_error(json!({"resources": [many("a"), many("b")]}), &[], "more than the 800");
}

fn declared() -> Json {
    json!({"parameters": {
        "Count": {"type": "Int", "defaultValue": 1, "minValue": 1},
        "size": {"type": "string", "defaultValue": "small", "allowedValues": ["small", "large"]},
        "name": {"type": "string", "defaultValue": "[concat(parameters('size'), parameters('count'))]", "maxLength": 9},
        "on": {"type": "bool", "defaultValue": false},
        "zones": {"type": "array", "defaultValue": [], "allowedValues": [1, 2]},
    }})
}

#[test]
fn later_parameters_win_and_are_not_evaluated() {
    let all = json!(["[parameters('name')]", "[parameters('on')]", "[parameters('zones')]"]);
    let with = |sources: &[&str]| value_in(&declared(), sources, all.clone()).unwrap().0;
    let file = r#"{"parameters": {"count": {"value": 2}, "SIZE": {"value": "large"}}}"#;
    assert_eq!(with(&[]), json!(["small1", false, []]));
    assert_eq!(with(&[file, "COUNT=3", "on=True", "zones=[2]"]), json!(["large3", true, [2]]));
    assert_eq!(with(&["count=3", file, r#"{"size": {"value": null}}"#])[0], "small2");
    assert_eq!(with(&["name=[a=b()]"])[0], "[a=b()]");
}

#[test]
fn a_parameter_that_arm_would_refuse_is_named() {
    for (source, error) in [
        ("cuont=1", "parameters.cuont: no such parameter in the template; did you mean Count?"),
        ("count=x", "parameters.count: must be an integer"),
        ("count=0", "parameters.Count: is below its minValue of 1"),
        (r#"{"count": {"value": "2"}}"#, "parameters.Count: is declared as int, but its value is a string"),
        (r#"{"count": 2}"#, "needs either a `value`"),
        (r#"{"name": {"reference": {"secretName": "a"}}}"#, "keyVault.id"),
        ("size=huge", "parameters.size: is not one of its allowedValues"),
        ("zones=[1,3]", "allowedValues"),
        ("name=0123456789", "maxLength"),
        ("/no/such/file", "cannot be read"),
    ] {
        assert_one_error(declared(), &[source], error);
    }
    assert_one_error(json!({"parameters": {"a": {"type": "int"}}}), &[], "parameters.a: is not given");
}

#[test]
fn machines_get_their_own_extensions_and_addresses() {
    let script = |command: &str| json!({"type": "CustomScript", "protectedSettings": {"commandToExecute": command}});
    let copy = json!({"name": "loop", "count": 2});
    let address =
        json!({"privateIPAllocationMethod": "Static", "privateIPAddress": "[concat('10.0.0.', copyIndex(4))]"});
    let resources = json!([
        {"type": "Microsoft.Network/networkInterfaces", "name": "nic0", "copy": {"count": 1},
         "properties": {"ipConfigurations": [{"properties": {}}, {"properties": {"primary": true, "copy": []}}]}},
        {"type": "Microsoft.Network/networkInterfaces", "name": "[concat('nic', copyIndex(1))]", "copy": {"count": 1},
         "properties": {"ipConfigurations": [{"properties": address}]}},
        {"type": "Microsoft.Compute/virtualMachines", "name": "[concat('vm', copyIndex())]", "copy": copy,
         "properties": {"networkProfile": {"networkInterfaces": [{"id": "[concat('a/nic', copyIndex('loop'))]"}]}},
         "resources": [{"type": "extensions", "name": "cse", "properties": script("[concat('run ', copyIndex())]")}]},
        {"type": "Microsoft.Compute/virtualMachines", "name": "off", "condition": false, "properties": "[div(1, 0)]"},
        {"type": "microsoft.compute/virtualMachineScaleSets", "name": "set", "sku": {"capacity": 2},
         "properties": {"virtualMachineProfile": {"osProfile": {"computerNamePrefix": "p"},
            "extensionProfile": {"extensions": [{"properties": script("run set")}]}}}},
        {"type": "Microsoft.Compute/virtualMachines/extensions", "name": "off/cse", "properties": script("a")},
        {"type": "Microsoft.Resources/deployments", "name": "inner", "properties": {"template": "[variables('own')]"}},
    ]);
    let Deployment { machines, nested, stray_scripts } = deploy(json!({"resources": resources}), &[]).0.unwrap();
    let rows = machines.iter().map(|one| json!([one.hostnames, one.address, one.scripts[0].command.expose()]));
    let expected = [
        json!([["vm0"], null, "run 0"]),
        json!([["vm1"], "10.0.0.4", "run 1"]),
        json!([["p000000", "p000001"], null, "run set"]),
    ];
    assert_eq!(Vec::from_iter(rows), expected);
    assert_eq!([nested, stray_scripts], [["inner"], ["off/cse"]]);
}

#[test]
fn a_broken_resource_is_named_by_its_place() {
    for (fields, error) in [
        (json!({"copy": {"count": 2}}), "resources[0]: defines a a second time"),
        (json!({"copy": {"count": -1}}), "resources[0].copy.count: must be an integer from 0 to 800"),
        (json!({"condition": "yes"}), "resources[0].condition: must be a boolean"),
        (json!({"name": "[reference('b').name]"}), "resources[0].name: reference() is allowed only"),
        (json!({"properties": {"a": ["[variables('b')]"]}}), "resources[0].properties.a[0]: b: no such variable"),
    ] {
        let mut resource = json!({"type": "A.B/c", "name": "a"});
        resource.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        assert_one_error(json!({"resources": [resource]}), &[], error);
    }
}
