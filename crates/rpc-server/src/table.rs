//! One table of methods yields both the jsonrpsee module and the OpenRPC document.

use std::sync::Arc;

use jsonrpsee::RpcModule;
use jsonrpsee::core::RegisterMethodError;
use jsonrpsee::types::error::{CALL_EXECUTION_FAILED_CODE, INVALID_PARAMS_CODE};
use jsonrpsee::types::{ErrorObjectOwned, Params};
use muster_core::agent::Ceiling;
use muster_core::plan::UsageBudget;
use muster_core::{OutputSchema, Refusal};
use muster_runner::Error;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// What a table of methods is written against.
pub trait Table<S> {
    fn method<P, R, F>(&mut self, name: &'static str, summary: &str, handler: fn(Arc<S>, P) -> F)
    where
        P: DeserializeOwned + JsonSchema + Send + 'static,
        R: Serialize + JsonSchema + Clone + 'static,
        F: Future<Output = Result<R, Error>> + Send + 'static;
}

pub struct Module<S> {
    pub module: RpcModule<S>,
    pub outcome: Result<(), RegisterMethodError>,
}

impl<S: Send + Sync + 'static> Table<S> for Module<S> {
    fn method<P, R, F>(&mut self, name: &'static str, _: &str, handler: fn(Arc<S>, P) -> F)
    where
        P: DeserializeOwned + JsonSchema + Send + 'static,
        R: Serialize + JsonSchema + Clone + 'static,
        F: Future<Output = Result<R, Error>> + Send + 'static,
    {
        let registered = self.module.register_async_method(name, move |params, state, _| async move {
            let params = parse(&params).map_err(rpc_error)?;
            handler(state, params).await.map_err(rpc_error)
        });
        if let Err(error) = registered {
            self.outcome = Err(error);
        }
    }
}

/// Absent params are an empty object.
pub fn parse<P: DeserializeOwned + JsonSchema>(params: &Params) -> Result<P, Error> {
    let written = params.as_str().filter(|json| !["null", "[]"].contains(json)).unwrap_or("{}");
    muster_protocol::parse_json(written.as_bytes()).map_err(|_| {
        Refusal::new("params", faults::<P>(written), "`rpc.discover` describes each method's params").into()
    })
}

/// What the schema finds wrong with params that could not be read. A plan is read later, and more leniently.
fn faults<P: JsonSchema>(written: &str) -> String {
    let value: Value = muster_protocol::parse_json(written.as_bytes()).unwrap_or_default();
    // These two have readers of their own, which know more than their schemas.
    let given = |name| value.get(name).filter(|it| !it.is_null()).cloned();
    let of_ceiling = given("ceiling").and_then(|it| Ceiling::try_from(it).err()).map(|it| it.within("ceiling"));
    let of_budget = given("usageBudget").and_then(|it| UsageBudget::try_from(it).err());
    if let Some(refusal) = of_ceiling.or(of_budget.map(|it| it.within("usageBudget"))) {
        return refusal.to_string();
    }
    let found = OutputSchema::faults(schemars::schema_for!(P).to_value(), &value);
    let faults = found.iter().flat_map(|text| text.lines()).filter_map(|line| line.strip_prefix("- "));
    let faults: Vec<&str> = faults.filter(|fault| !fault.starts_with("at /plan")).collect();
    if faults.is_empty() {
        "a field is given twice, or has a value that it cannot take".into()
    } else {
        faults.join("; ")
    }
}

pub fn rpc_error(error: Error) -> ErrorObjectOwned {
    let code = if matches!(error, Error::Refused(_)) { INVALID_PARAMS_CODE } else { CALL_EXECUTION_FAILED_CODE };
    ErrorObjectOwned::owned(code, error.to_string(), Some(error.details()))
}

pub struct OpenRpc {
    schemas: SchemaGenerator,
    methods: Vec<Value>,
}

impl OpenRpc {
    pub fn new() -> Self {
        let settings =
            SchemaSettings::draft07().with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { schemas: settings.into_generator(), methods: Vec::new() }
    }

    pub fn describe<P: JsonSchema, R: JsonSchema>(&mut self, name: &str, summary: &str) {
        let object = P::json_schema(&mut self.schemas).to_value();
        let required = |name: &String| object["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let fields = object["properties"].as_object().into_iter().flatten();
        let mut params: Vec<_> =
            fields.map(|(name, schema)| json!({"name": name, "required": required(name), "schema": schema})).collect();
        // OpenRPC wants the required ones first.
        params.sort_by_key(|param| param["required"] != true);
        let result = json!({"name": "result", "schema": self.schemas.subschema_for::<R>()});
        self.methods.push(
            json!({"name": name, "summary": summary, "paramStructure": "by-name", "params": params, "result": result}),
        );
    }

    /// Adds a type that only notifications carry.
    pub fn mention<T: JsonSchema>(&mut self) {
        self.schemas.subschema_for::<T>();
    }

    pub fn finish(mut self) -> Value {
        json!({
            "openrpc": "1.3.2",
            "info": {"title": "muster", "version": env!("CARGO_PKG_VERSION")},
            "methods": self.methods,
            "components": {"schemas": self.schemas.take_definitions(true)},
        })
    }
}

impl<S> Table<S> for OpenRpc {
    fn method<P: JsonSchema, R: JsonSchema, F>(&mut self, name: &'static str, summary: &str, _: fn(Arc<S>, P) -> F) {
        self.describe::<P, R>(name, summary);
    }
}
