# cmake -DPAGE=page.html -DOUTPUT=file.cpp -P embed_page.cmake
#
# Writes the definition of cli::page_template: the page, with each style sheet and script that it
# names in place of the reference.

get_filename_component(folder ${PAGE} DIRECTORY)
file(READ ${PAGE} page)

function(embed pattern element)
  while(page MATCHES "${pattern}")
    file(READ ${folder}/${CMAKE_MATCH_1} contents)
    string(REPLACE "${CMAKE_MATCH_0}" "<${element}>\n${contents}</${element}>" page "${page}")
  endwhile()
  set(page "${page}" PARENT_SCOPE)
endfunction()
embed("<link rel=\"stylesheet\" href=\"([a-z_.]+)\">" style)
embed("<script src=\"([a-z_.]+)\"></script>" script)

file(WRITE ${OUTPUT} "#include <string_view>
namespace anyshape::cli {
extern const std::string_view page_template = R\"page(${page})page\";
}
")
