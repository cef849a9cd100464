//! `#[derive(Row)]`, which applications get from the `jadeflow` crate.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Field, Fields, LitStr, ext::IdentExt, parse_macro_input};

/// Makes a struct's fields a stream's columns. `#[row(name = "Energy (kWh)")]` names another column.
#[proc_macro_derive(Row, attributes(row))]
pub fn derive_row(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&parse_macro_input!(input as DeriveInput))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

fn expand(input: &DeriveInput) -> Result<TokenStream, Error> {
    let fields = match &input.data {
        Data::Struct(data)
            if matches!(data.fields, Fields::Named(_)) && !data.fields.is_empty() =>
        {
            &data.fields
        }
        _ => return Err(Error::new_spanned(&input.ident, "a row is a struct with named fields")),
    };
    let columns = fields.iter().map(column_name).collect::<Result<Vec<_>, _>>()?;
    let names = Vec::from_iter(fields.iter().map(|field| &field.ident));
    let types = Vec::from_iter(fields.iter().map(|field| &field.ty));
    let numbers = Vec::from_iter(0..fields.len());
    let count = fields.len();
    let places = numbers.iter().copied().map(syn::Index::from);
    let (row, (parameters, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    Ok(quote! {
        const _: () = {
            use ::jadeflow::flow;

            impl #parameters flow::Row for #row #arguments #bounds {
                fn fields() -> ::std::vec::Vec<flow::Field> {
                    ::std::vec![#(flow::Field::new(#columns, <#types as flow::Scalar>::TYPE)),*]
                }

                #[inline]
                fn reader(columns: &[flow::Column]) -> impl Fn(usize) -> ::std::result::Result<Self, usize> {
                    let readers = (#(<#types as flow::Scalar>::reader(&columns[#numbers]),)*);
                    move |row| ::std::result::Result::Ok(Self { #(#names: readers.#places(row).ok_or(#numbers)?),* })
                }

                #[inline]
                fn write(&self, columns: &mut [flow::ColumnWriter]) {
                    let columns = &mut columns[..#count];
                    #(flow::Scalar::write(&self.#names, &mut columns[#numbers]);)*
                }
            }
        };
    })
}

fn column_name(field: &Field) -> Result<String, Error> {
    let mut name = field.ident.as_ref().map(|ident| ident.unraw().to_string()).unwrap_or_default();
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("row")) {
        attribute.parse_nested_meta(|setting| {
            if !setting.path.is_ident("name") {
                return Err(setting.error("expected `name = \"COLUMN\"`"));
            }
            name = setting.value()?.parse::<LitStr>()?.value();
            Ok(())
        })?;
    }
    Ok(name)
}
